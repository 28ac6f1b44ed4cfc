#include "import/log_clock.hpp"

#include <fmt/core.h>

#include "import/log_cells.hpp"
#include "model/limits.hpp"

namespace gpuwhy::logs {
namespace {

/// Every zone changes to and from daylight saving time on the hour, between these times of its clock.
constexpr Interval kNight{0, (4 * kHour) + 1};

Nanos modulo(Nanos time, Nanos cycle) { return ((time % cycle) + cycle) % cycle; }

/// The steps from each row to the next that go forward.
struct Pace {
  Nanos shortest = 0;
  Nanos median = 0;
};

Pace pace_of(std::span<const Nanos> times) {
  constexpr size_t kMostLookedAt = 100'000;
  std::vector<Nanos> steps;
  for (size_t i = 1; i < times.size() && steps.size() < kMostLookedAt; ++i) {
    if (times[i] > times[i - 1]) steps.push_back(times[i] - times[i - 1]);
  }
  if (steps.empty()) return {};
  std::ranges::sort(steps);
  return {steps.front(), steps[(steps.size() - 1) / 2]};
}

/// An hour that was put in or taken out between two rows, or 0.
Nanos daylight_shift(Nanos before, Nanos after, Nanos pace) {
  for (const Nanos shift : {kHour, -kHour}) {
    const Nanos step = after - before - shift;
    const Nanos hour = before - modulo(before, kHour) + kHour;
    // In a log with a row every half hour or less often, the shift would look like a row more or less.
    if (step > 0 && step <= 2 * pace && 2 * pace < kHour && hour <= before + step &&
        kNight.contains(modulo(hour, kDay)))
      return shift;
  }
  return 0;
}

/// Rows that are only out of order, as after a sort or `cat` in the wrong order, are no closer in time than their pace.
bool covers_a_time_twice(std::span<const Nanos> times, Nanos shortest) {
  const auto close_pairs = [&](std::span<const Nanos> rows) {
    size_t count = 0;
    for (size_t i = 1; i < rows.size(); ++i)
      count += std::abs(rows[i] - rows[i - 1]) < shortest - (shortest / 4) ? 1 : 0;
    return count;
  };
  std::vector<Nanos> sorted(times.begin(), times.end());
  std::ranges::sort(sorted);
  return close_pairs(sorted) > close_pairs(times);
}

}  // namespace

void Stamps::add(const std::optional<Stamp>& stamp, std::string_view text) {
  if (!stamp) return times_.push_back(times_.empty() ? 0 : times_.back());
  if (dates_.empty()) {
    std::ranges::fill(times_, stamp->time);
    dates_.emplace_back(0, stamp->date);
    first_ = text;
  }
  if (dates_.back().second != stamp->date) {
    dates_.emplace_back(times_.size(), stamp->date);
    last_ = text;
  }
  times_.push_back(stamp->time);
  timed_ |= stamp->time != 0;
}

/// Since the first. Nothing where some date cannot be read in that order.
std::optional<std::vector<int64_t>> Stamps::days_by(size_t order) const {
  std::vector<int64_t> days;
  std::optional<int64_t> first;
  for (const auto& [row, date] : dates_) {
    const std::optional<int64_t> day = date.days[order];
    if (!day && date.cycle == 0) return std::nullopt;
    if (!first) first = day;
    days.push_back(day && first ? *day - *first : 0);
  }
  return days;
}

/// Where orders disagree, the one in which no day is left out is meant.
std::vector<int64_t> Stamps::days() const {
  std::vector<std::vector<int64_t>> readings;
  for (size_t order = 0; order < kDateOrders; ++order) {
    if (auto days = days_by(order); days && std::ranges::count(readings, *days) == 0)
      readings.push_back(std::move(*days));
  }
  if (readings.size() > 1) {
    std::erase_if(readings, [](const std::vector<int64_t>& days) {
      return std::ranges::adjacent_find(days, [](int64_t a, int64_t b) { return std::abs(b - a) > 1; }) != days.end();
    });
  }
  if (readings.size() == 1) return readings.front();
  throw Ambiguity(fmt::format(
      "its dates, from `{}` to `{}`, do not tell the day from the month or the year. Write them as YYYY/MM/DD", first_,
      last_));
}

std::deque<Nanos> Stamps::resolve() {
  const std::vector<int64_t> days = this->days();
  for (size_t run = 0; run < dates_.size(); ++run) {
    const Nanos cycle = dates_[run].second.cycle;
    for (size_t i = dates_[run].first; i < (run + 1 < dates_.size() ? dates_[run + 1].first : times_.size()); ++i) {
      if (cycle == 0) {
        check_length(std::min(std::abs(days[run]), (kTenYears / kDay) + 1) * kDay);
        times_[i] += days[run] * kDay;
      } else if (i > 0) {
        // The cycle that puts it nearest to the row before.
        const Nanos behind = times_[i - 1] - times_[i] + (cycle / 2);
        times_[i] += behind - modulo(behind, cycle);
        check_length(std::abs(times_[i]));
      }
    }
  }
  return std::move(times_);
}

ClockChanges remove_clock_changes(std::span<Nanos> times, std::span<const size_t> restarts, bool local) {
  const auto falls_at = [&](size_t i) { return times[i] < times[i - 1]; };
  const auto count_falls = [&] {
    size_t falls = 0;
    for (size_t i = 1; i < times.size(); ++i) falls += falls_at(i) ? 1 : 0;
    return falls;
  };
  // A clock is seldom set. Rows that go back so often are reversed or shuffled, and need only sorting.
  constexpr size_t kFewestRowsAChange = 3;
  if (times.empty() || count_falls() * kFewestRowsAChange > times.size()) return {};

  ClockChanges changes;
  const Pace pace = pace_of(times);
  const auto shift_by = [&](const auto& change_between) {
    Nanos shift = 0;
    for (size_t i = 1; i < times.size(); ++i) {
      const Nanos change = change_between(times[i - 1] + shift, times[i]);
      changes.count += change != 0 ? 1 : 0;
      times[i] -= shift += change;
      check_length(std::abs(shift));
    }
  };
  if (local) shift_by([&](Nanos before, Nanos after) { return daylight_shift(before, after, pace.median); });
  if (count_falls() == 0 || !covers_a_time_twice(times, pace.shortest)) return changes;

  // Another log begins after a header of its own, or near where this one began.
  size_t start = 0;
  for (size_t i = 1; i < times.size(); ++i) {
    if (!falls_at(i)) continue;
    const bool own_header = std::ranges::binary_search(restarts, i) && !std::ranges::binary_search(restarts, i - 1);
    changes.joined |= own_header || std::abs(times[i] - times[start]) <= (times[i - 1] - times[start]) / 10;
    start = i;
  }
  if (!changes.joined)
    shift_by([&](Nanos before, Nanos after) { return after < before ? after - before - pace.median : 0; });
  return changes;
}

}  // namespace gpuwhy::logs
