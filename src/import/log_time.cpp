#include "import/log_time.hpp"

#include <fmt/core.h>

#include <chrono>

#include "base/text.hpp"
#include "import/log_text.hpp"

namespace gpuwhy::logs {
namespace {

constexpr Nanos kMinute = 60 * kSecond;
constexpr Nanos kHour = 60 * kMinute;
constexpr Nanos kDay = 24 * kHour;
constexpr std::string_view kDigits = "0123456789";

/// Of `unit`, from the digits after a decimal point.
Nanos fraction_of(std::string_view digits, Nanos unit) {
  long double share = 0;
  for (auto digit = digits.rbegin(); digit != digits.rend(); ++digit) share = (share + (*digit - '0')) / 10;
  return std::llroundl(share * static_cast<long double>(unit));
}

std::optional<int64_t> day_of(int64_t year, int64_t month, int64_t day) {
  if (year < 100) year += 2000;
  if (year < 1970 || year > 2040 || month > 12 || day > 31) return std::nullopt;
  const auto date = std::chrono::year(static_cast<int>(year)) / static_cast<int>(month) / static_cast<int>(day);
  return date.ok() ? std::optional<int64_t>(std::chrono::sys_days(date).time_since_epoch().count()) : std::nullopt;
}

/// Takes "10:08:26.381" out of `text`, with what follows it of "PM" and "+01:00".
bool take_clock(std::string& text, Stamp& stamp) {
  const size_t colon = text.find(':');
  const size_t start = colon == 0 ? 0 : text.find_last_not_of(kDigits, colon - 1) + 1;
  size_t end = std::min(text.find_first_not_of("0123456789:", colon), text.size());
  std::vector<Nanos> parts;
  for (const std::string_view part : split(std::string_view(text).substr(start, end - start), ":"))
    parts.push_back(parse_integer<uint8_t>(part).value_or(UINT8_MAX));
  if (parts.size() < 2 || parts.size() > 3 || std::ranges::max(parts) > 60) return false;

  const bool has_fraction =
      end + 1 < text.size() && contains(".,", text.substr(end, 1)) && contains(kDigits, text.substr(end + 1, 1));
  if (has_fraction) {
    const size_t digits = end + 1;
    end = std::min(text.find_first_not_of(kDigits, digits), text.size());
    stamp.time = fraction_of(text.substr(digits, end - digits), kSecond);
  }
  // Excel shows a time that has a fraction as minutes and seconds alone, and saves what it shows.
  stamp.cycle = parts.size() == 2 && has_fraction ? kHour : kDay;
  parts.insert(stamp.cycle == kHour ? parts.begin() : parts.end(), 3 - parts.size(), 0);
  const std::string_view rest = trim(std::string_view(text).substr(end));
  if (starts_with_any(rest, {"am", "a.m", "pm", "p.m"})) parts[0] = (parts[0] % 12) + (rest[0] == 'p' ? 12 : 0);
  stamp.time += (parts[0] * kHour) + (parts[1] * kMinute) + (parts[2] * kSecond);

  if (const size_t sign = text.find_first_of("+-", end); sign < end + 6) {
    const size_t after = std::min(text.find_first_not_of("0123456789:", sign + 1), text.size());
    std::string offset = text.substr(sign + 1, after - sign - 1);
    std::erase(offset, ':');
    const Nanos ahead = parse_integer<uint16_t>(offset.size() <= 2 ? offset + "00" : offset).value_or(0);
    stamp.time -= (text[sign] == '-' ? -1 : 1) * ((ahead / 100 * kHour) + (ahead % 100 * kMinute));
    end = after;
  }
  text.replace(start, end - start, " ");
  return true;
}

/// A spreadsheet's count of days, or seconds or their thousandths and so on since the epoch.
bool read_number(std::string_view text, Stamp& stamp) {
  constexpr int64_t kSpreadsheetEpoch = 25569;
  const std::string_view whole = text.substr(0, text.find_first_of(".,"));
  const std::string_view decimals = text.substr(std::min(whole.size() + 1, text.size()));
  const auto number = parse_integer<int64_t>(whole);
  if (!number || decimals.find_first_not_of(kDigits) != std::string_view::npos) return false;
  if (whole.size() == 5 && *number > kSpreadsheetEpoch) {
    stamp.day = stamp.swapped = *number - kSpreadsheetEpoch;
    stamp.time = (fraction_of(decimals, kDay) + (kMillisecond / 2)) / kMillisecond * kMillisecond;
    return true;
  }
  const Nanos unit = whole.size() == 10   ? kSecond
                     : whole.size() == 13 ? kMillisecond
                     : whole.size() == 16 ? kMicrosecond
                                          : 1;
  if ((unit == 1 && whole.size() != 19) || *number < 0 || *number >= kForever / unit) return false;
  stamp.day = stamp.swapped = *number * unit / kDay;
  stamp.time = (*number * unit % kDay) + fraction_of(decimals, unit);
  return true;
}

std::optional<int64_t> named_month(std::string_view text) {
  constexpr std::string_view kMonths = "janfebmaraprmayjunjulaugsepoctnovdec";
  for (const std::string_view word : split(text, " ,.-/0123456789")) {
    const size_t at = word.size() >= 3 ? kMonths.find(word.substr(0, 3)) : std::string_view::npos;
    if (at != std::string_view::npos && at % 3 == 0) return static_cast<int64_t>(at / 3) + 1;
  }
  return std::nullopt;
}

/// True where there is a date, or nothing at all.
bool read_date(std::string_view text, Stamp& stamp) {
  std::vector<int64_t> numbers;
  for (size_t at = text.find_first_of(kDigits); at != std::string_view::npos;) {
    const size_t end = text.find_first_not_of(kDigits, at);
    numbers.push_back(parse_integer<int32_t>(text.substr(at, end - at)).value_or(0));
    at = text.find_first_of(kDigits, end);
  }
  if (numbers.empty()) return true;
  if (numbers.size() == 1) numbers = {numbers[0] / 10000, numbers[0] / 100 % 100, numbers[0] % 100};
  const bool year_first = numbers[0] > 31;
  if (const auto month = named_month(text); month && numbers.size() == 2) {
    stamp.day = stamp.swapped = day_of(numbers[year_first ? 0 : 1], *month, numbers[year_first ? 1 : 0]);
  } else if (numbers.size() == 3 && year_first) {
    stamp.day = stamp.swapped = day_of(numbers[0], numbers[1], numbers[2]);
  } else if (numbers.size() == 3) {
    stamp.swapped = day_of(numbers[2], numbers[1], numbers[0]);
    if (!contains(trim(text), ".")) stamp.day = day_of(numbers[2], numbers[0], numbers[1]);
  }
  return stamp.day || stamp.swapped;
}

/// Nothing where some date cannot be read in this way.
std::optional<std::vector<Nanos>> times_by(const std::vector<Stamp>& stamps, std::optional<int64_t> Stamp::* day) {
  std::vector<Nanos> times;
  for (const Stamp& stamp : stamps) {
    Nanos time = stamp.time + ((stamp.*day).value_or(0) * kDay);
    if (stamp.day || stamp.swapped) {
      if (!(stamp.*day)) return std::nullopt;
    } else if (!times.empty()) {
      // The cycle that puts it nearest to the row before.
      const Nanos behind = times.back() - time + (stamp.cycle / 2);
      time += (behind - (((behind % stamp.cycle) + stamp.cycle) % stamp.cycle));
    }
    times.push_back(time);
  }
  const Nanos first = std::ranges::min(times);
  for (Nanos& time : times) time -= first;
  return times;
}

bool is_unbroken(const std::vector<Nanos>& times) {
  return std::ranges::adjacent_find(times, [](Nanos a, Nanos b) { return std::abs(b - a) > kDay; }) == times.end();
}

}  // namespace

std::optional<Stamp> parse_stamp(std::string_view text) {
  Stamp stamp{.text = text};
  std::string rest = lower_case(trim(text));
  if (!contains(rest, ":")) {
    if (read_number(rest, stamp)) return stamp;
    return read_date(rest, stamp) && (stamp.day || stamp.swapped) ? std::optional(stamp) : std::nullopt;
  }
  return take_clock(rest, stamp) && read_date(rest, stamp) ? std::optional(stamp) : std::nullopt;
}

std::vector<Nanos> resolve(const std::vector<Stamp>& stamps) {
  if (stamps.empty()) return {};
  const auto month_first = times_by(stamps, &Stamp::day);
  const auto day_first = times_by(stamps, &Stamp::swapped);
  if (month_first && (!day_first || month_first == day_first)) return *month_first;
  if (day_first && !month_first) return *day_first;
  if (day_first && is_unbroken(*day_first) != is_unbroken(*month_first))
    return is_unbroken(*day_first) ? *day_first : *month_first;
  throw Ambiguity(
      fmt::format("its dates, from `{}` to `{}`, do not tell the day from the month. Write them as YYYY/MM/DD",
                  stamps.front().text, stamps.back().text));
}

}  // namespace gpuwhy::logs
