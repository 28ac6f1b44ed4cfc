// From a log's stamps to times on a clock that never jumps.
#pragma once

#include <deque>
#include <span>
#include <string>
#include <vector>

#include "import/log_time.hpp"

namespace gpuwhy::logs {

/// The stamps of a log's rows. It takes eight bytes a row, since the date seldom changes.
class Stamps {
 public:
  /// A row with no stamp takes that of the row before, or else of the first that has one.
  void add(const std::optional<Stamp>& stamp, std::string_view text);

  /// Whether any row has a time of day.
  bool timed() const { return timed_; }

  /// Whether daylight saving time moves them.
  bool local() const { return !dates_.empty() && dates_.front().second.local; }

  /// Gives up each row's time since the midnight before the first. Throws `Ambiguity` where the order of day, month and
  /// year matters and nothing tells it.
  std::deque<Nanos> resolve();

 private:
  std::optional<std::vector<int64_t>> days_by(size_t order) const;
  std::vector<int64_t> days() const;

  std::deque<Nanos> times_;
  std::vector<std::pair<size_t, Date>> dates_;  ///< Each with the first row that has it.
  std::string first_, last_;
  bool timed_ = false;
};

/// What `remove_clock_changes` found.
struct ClockChanges {
  size_t count = 0;
  bool joined = false;  ///< The rows are several logs of one and the same time, and were left as they are.
};

/// Takes the changes of the clock out of the `times` of one GPU's rows, as `Stamps` gave them and in the file's order.
/// `restarts` are the rows that follow a header, in order.
ClockChanges remove_clock_changes(std::span<Nanos> times, std::span<const size_t> restarts, bool local);

}  // namespace gpuwhy::logs
