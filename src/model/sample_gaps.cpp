#include "model/sample_gaps.hpp"

namespace gpuwhy {
namespace {

/// A step is judged by this many on each side, and not by all, since logs with different periods get joined.
constexpr size_t kNeighbours = 4;

/// A sampler on a busy machine runs late by a few periods, and a query that wakes the driver takes seconds.
constexpr Nanos kMostPeriods = 5;
constexpr Nanos kMostDelay = 2 * kSecond;

}  // namespace

IntervalSet sample_gaps(std::span<const Nanos> times) {
  std::vector<Nanos> distinct;  // A spreadsheet drops the seconds, and many rows then share a time.
  std::ranges::unique_copy(times, std::back_inserter(distinct));
  IntervalSet gaps;
  std::vector<Nanos> around;
  for (size_t i = 1; i < distinct.size(); ++i) {
    const Interval step{distinct[i - 1], distinct[i]};
    if (step.length() <= kMostDelay) continue;
    around.clear();
    for (size_t j = i - std::min(i - 1, kNeighbours); j < std::min(distinct.size(), i + kNeighbours + 1); ++j) {
      if (j != i) around.push_back(distinct[j] - distinct[j - 1]);
    }
    if (around.empty()) continue;
    std::ranges::sort(around);
    if ((step.length() - kMostDelay) / kMostPeriods > around[(around.size() - 1) / 2]) gaps.append(step);
  }
  return gaps;
}

}  // namespace gpuwhy
