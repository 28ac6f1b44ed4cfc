// The steps of a GPU's loop, and the single gaps that are worth showing.
#pragma once

#include "analyze/account/idle.hpp"

namespace gpuwhy {

/// The longest few gaps that start in `time`.
std::vector<Gap> longest_gaps(const Timeline& timeline, const Idle& idle, Interval time, size_t count);

/// Adds `more` to a list of the longest.
void keep_longest(std::vector<Gap>& longest, const std::vector<Gap>& more);

class StepAccount {
 public:
  void add(const GpuGraph& graph, const Idle& idle, bool keep_starts);

  /// Fills in the steps, if any was traced whole and so has a known length. `trace.steady` must be final.
  void report(TraceSummary& trace) const;

 private:
  /// The steps that one kind of work opens. Segments can show different ones, and one is reported if it has most of the
  /// time.
  struct Loop {
    Steps steps;
    Histogram<> lengths;
    Histogram<> untraced_lengths;  ///< Without what tracing added to graphs.
    Tally<size_t> operations;
    Nanos steady_ns = 0;  ///< Of the segments that show it.
    Nanos last_start = 0;
    std::optional<size_t> last_slow;
    Tally<size_t> slow_distances;

    Nanos slow_from() const;
  };

  std::map<uint64_t, Loop> loops_;
  Nanos steady_ns_ = 0;
  std::optional<uint64_t> open_;  ///< The loop whose latest step has not ended.
};

}  // namespace gpuwhy
