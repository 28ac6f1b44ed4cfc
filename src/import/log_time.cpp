#include "import/log_time.hpp"

#include <boost/algorithm/string/replace.hpp>
// Without this it asks libstdc++ for AM and PM, which ignores them where they do not come with the hour.
#define ONLY_C_LOCALE 1
#include <date/date.h>

#include "base/text.hpp"

namespace gpuwhy::logs {
namespace {

/// Spellings stand between bars, and a space stands for any number of them. `%1`, `%2` and `%3` are the day, the month
/// and a year of two digits, in each order.
constexpr std::string_view kDates =
    "%Y/%m/%d|%Y-%m-%d|%Y. %m. %d.|%Y.%m.%d|%Y_%m_%d|%Y年 %m月 %d日|%1/%2/%Y|%1-%2-%Y|%d. %m. %Y|%d. %m. %Y.|"
    "%1/%2/%3|%1-%2-%3|%1.%2.%3|%d %b %Y|%d. %b %Y|%d %b, %Y|%d-%b-%Y|%d-%b-%y|%d/%b/%Y|%d %b %y|%Y-%b-%d|"
    "%Y %b %d|%b %d, %Y|%b. %d, %Y|%b-%d-%Y|%b %d %Y |%b %d|%Y%m%d";

/// The parts of a stamp, each of which may be absent.
constexpr std::string_view kParts[] = {
    "%a, |%a ",
    kDates,
    "T|t| at| -|,|_|:",
    " %H:%M:%S| %H:%M| %M:%S| %I:%M:%S %p| %I:%M %p| %p %I:%M:%S| %p %I:%M| %H.%M.%S| %H-%M-%S",
    ", | ",
    kDates,
    "%Y",  // ctime's, whose day has no year.
    "%Ez|%z|UTC%Ez|GMT%Ez|GMT%z|Z|z",
    " %Z| (%Z)",
    " %Y",  // date's.
};

constexpr std::string_view kOrders[kDateOrders][3] = {{"%m", "%d", "%y"}, {"%d", "%m", "%y"}, {"%y", "%m", "%d"}};

/// What other locales write where the C locale's parser expects the second.
constexpr std::pair<std::string_view, std::string_view> kTranslated[] = {
    {"a.m.", "AM"}, {"a. m.", "AM"}, {"上午", "AM"}, {"午前", "AM"}, {"오전", "AM"},
    {"p.m.", "PM"}, {"p. m.", "PM"}, {"下午", "PM"}, {"午後", "PM"}, {"오후", "PM"}};

constexpr std::string_view kDigits = "0123456789";

std::string in_c_locale(std::string_view given) {
  std::string text(given);
  if (text.find_first_not_of("0123456789/-:. ") == std::string::npos) return text;
  for (const auto& [word, plain] : kTranslated) boost::replace_all(text, word, plain);
  const size_t colon = text.find(':');
  if (const size_t comma = text.find(',', colon);
      comma != std::string::npos && comma + 1 < text.size() && contains(kDigits, text.substr(comma + 1, 1))) {
    text[comma] = '.';
  }
  return text;
}

/// A spreadsheet's count of days, or seconds or their thousandths and so on since the epoch.
std::optional<Stamp> read_count(std::string_view text) {
  constexpr int64_t kSpreadsheetEpoch = 25569;
  const std::string_view whole = text.substr(0, text.find_first_not_of(kDigits));
  const std::string_view decimals = text.substr(std::min(whole.size() + 1, text.size()));
  const auto number = parse_integer<int64_t>(whole);
  if (!number || !contains(".,", text.substr(whole.size(), 1)) ||
      decimals.find_first_not_of(kDigits) != std::string::npos)
    return std::nullopt;
  const double fraction = std::stod("0." + std::string(decimals.substr(0, 17)));
  const auto on = [](int64_t day, Nanos time, bool local) { return Stamp{{{day, day, day}, 0, local}, time}; };
  if (whole.size() == 5 && *number > kSpreadsheetEpoch)
    return on(*number - kSpreadsheetEpoch, std::llround(fraction * kDay / kMillisecond) * kMillisecond, true);
  for (const auto& [digits, unit] : {std::pair{10U, kSecond}, {13U, kMillisecond}, {16U, kMicrosecond}, {19U, 1}}) {
    if (whole.size() != digits) continue;
    const int64_t a_day = kDay / unit;
    return on(*number / a_day, (*number % a_day * unit) + std::llround(fraction * static_cast<double>(unit)), false);
  }
  return std::nullopt;
}

}  // namespace

StampReader::Match StampReader::match(const std::string& text, const Spelling& spelling) {
  constexpr std::chrono::minutes kNoOffset = std::chrono::minutes::min();
  Match best;
  for (size_t order = 0; order < kDateOrders; ++order) {
    const std::string& format = spelling[order];
    auto& days = best.stamp.date.days;
    if (format.empty()) continue;
    if (order > 0 && format == spelling[order - 1]) {
      days[order] = days[order - 1];
      continue;
    }

    stream_.clear();
    stream_.str(text);
    date::fields<std::chrono::nanoseconds> fields;
    std::string zone;
    std::chrono::minutes offset = kNoOffset;
    if (date::from_stream(stream_, format.c_str(), fields, &zone, &offset).fail()) continue;
    const size_t length = text.size() - static_cast<size_t>(std::max<std::streamsize>(stream_.rdbuf()->in_avail(), 0));
    const bool has_day = contains(format, "%d");
    const bool has_year = fields.ymd.year().ok();
    const bool good_day = !has_year || (fields.ymd.ok() && fields.ymd.year() >= date::year(1970));
    const bool good_time =
        fields.tod.hours().count() <= 24 && fields.tod.minutes().count() < 60 && fields.tod.seconds().count() <= 60;
    // `%Z` takes any word, and a zone's is in capitals.
    const bool good_zone = zone.empty() || (zone.size() >= 3 && std::ranges::all_of(zone, isupper));
    if (!good_day || !good_time || !good_zone || length < best.length) continue;

    if (length > best.length) days = {};
    if (has_year) days[order] = date::sys_days(fields.ymd).time_since_epoch().count();
    best.length = length;
    best.complete = has_day == has_year && (has_day || fields.has_tod);
    best.stamp.time = (fields.tod.to_duration() - (offset != kNoOffset ? offset : offset.zero())).count();
    best.stamp.date.local = offset == kNoOffset && !format.ends_with("%SZ") && zone != "UTC";
    // Excel shows a time that has a fraction as minutes and seconds alone, and saves what it shows.
    best.stamp.date.cycle = has_day ? 0 : contains_any(format, {"%H", "%I"}) ? kDay : kHour;
  }
  return best;
}

/// Takes, for each part in turn, the spelling that reads most of the text.
StampReader::Spelling StampReader::find_spelling(const std::string& text) {
  Spelling found;
  size_t length = 0;
  for (const std::string_view part : kParts) {
    const Spelling before = found;
    for (const std::string_view piece : split(part, "|")) {
      Spelling longer = before;
      for (size_t order = 0; order < kDateOrders; ++order) {
        // The year comes first only where it is as short as the others, and the month never before a dot.
        const bool unwritten =
            (order == 2 && contains(piece, "%1") && !contains(piece, "%3")) || (order == 0 && contains(piece, "%1."));
        longer[order] += unwritten ? "?" : piece;
        for (const int place : {0, 1, 2})
          boost::replace_all(longer[order], "%" + std::to_string(place + 1), kOrders[order][place]);
      }
      if (const size_t read = match(text, longer).length; read > length)
        std::tie(found, length) = std::pair(longer, read);
    }
  }
  return found;
}

std::optional<Stamp> StampReader::read(std::string_view given) {
  if (const auto count = read_count(given)) return count;
  const std::string text = in_c_locale(given);
  Match found = match(text, spelling_);
  if (found.length < text.size() || !found.complete) found = match(text, spelling_ = find_spelling(text));
  return found.length == text.size() && found.complete ? std::optional(found.stamp) : std::nullopt;
}

}  // namespace gpuwhy::logs
