#include "analyze/gaps.hpp"

#include <span>

#include "analyze/pauses.hpp"
#include "analyze/thresholds.hpp"

namespace gpuwhy {
namespace {

constexpr size_t kListed = 10;

using Pieces = std::span<const IdlePiece>;

Interval time_of(Pieces gap) { return {gap.front().start, gap.back().end}; }

/// The longest few runs of touching pieces that start in `time`.
std::vector<Pieces> longest_in(const std::vector<IdlePiece>& all, Interval time, size_t count) {
  std::vector<Pieces> longest;
  auto first = std::ranges::lower_bound(all, time.start, {}, &IdlePiece::start);
  while (first != all.end() && first->start < time.end) {
    auto last = first + 1;
    while (last != all.end() && last->start == (last - 1)->end && last->start < time.end) ++last;
    const Pieces gap(first, last);
    const auto place = std::ranges::upper_bound(longest, time_of(gap).length(), std::greater<>(),
                                                [](Pieces p) { return time_of(p).length(); });
    if (place != longest.end() || longest.size() < count) longest.insert(place, gap);
    if (longest.size() > count) longest.pop_back();
    first = last;
  }
  return longest;
}

StringId innermost_range(const Recording& recording, ProcessId process, Interval gap) {
  const Nanos middle = gap.start + (gap.length() / 2);
  auto range = std::ranges::upper_bound(recording.ranges, middle, {}, &Range::start);
  while (range != recording.ranges.begin()) {
    --range;
    if (range->process == process && range->end > middle) return range->name;
  }
  return StringId::none;
}

Gap describe_gap(const Timeline& timeline, const Host& host, Pieces pieces) {
  Gap gap{.time = time_of(pieces)};
  Tally<Cause> causes;
  for (const IdlePiece& piece : pieces) causes.add(piece.cause, piece.end - piece.start);
  gap.cause = causes.top();

  Tally<StackId> stacks;
  for (const IdlePiece& piece : pieces) {
    if (piece.cause == gap.cause && piece.stack != StackId::none) stacks.add(piece.stack, piece.end - piece.start);
  }
  // The host was inside a call, then: the last to begin before the gap ended.
  const auto call =
      std::ranges::lower_bound(timeline.calls, gap.time.end, {}, [](const HostCall& at) { return at->start; });
  if (stacks.empty() && call != timeline.calls.begin()) {
    for (const Activity& activity : host.during(thread_of(*(call - 1)), gap.time)) stacks.add(activity.stack);
  }
  gap.stack = stacks.empty() && call != timeline.calls.begin() ? host.site_of(*(call - 1)->call) : stacks.top();
  gap.where = host.stacks().where(gap.stack);
  gap.range = innermost_range(timeline.recording, pieces.front().process, gap.time);
  return gap;
}

/// Nothing where no step was traced whole, and so none has a known length.
std::optional<Steps> describe_steps(const Timeline& timeline, const Phases& phases, const Host& host,
                                    const std::vector<IdlePiece>& idle) {
  Steps steps{.starts = phases.step_starts, .operations = phases.step_operations};
  const auto step = [&](size_t i) { return Interval{steps.starts[i], steps.starts[i + 1]}; };
  // Time that the user has left out, as between the ranges of `--range`, is no part of a step and no hole in it.
  const IntervalSet selected(timeline.recording.selection);
  const auto length = [&](size_t i) { return timeline.traced.overlap(step(i)); };
  const auto whole = [&](size_t i) {
    return length(i) >= (selected.intervals().size() > 1 ? selected.overlap(step(i)) : step(i).length());
  };
  std::vector<Nanos> lengths;
  for (size_t i = 0; i < steps.count(); ++i) {
    if (whole(i)) lengths.push_back(length(i));
  }
  if (lengths.empty()) return std::nullopt;
  steps.median_ns = median(lengths);

  const Nanos limit = std::max(static_cast<Nanos>(limits::kSlowStepFactor * static_cast<double>(steps.median_ns)),
                               steps.median_ns + limits::kSlowStepExcess);
  std::vector<size_t> slow;
  Tally<size_t> distances;
  for (size_t i = 0; i < steps.count(); ++i) {
    if (length(i) < limit || !whole(i)) continue;
    if (!slow.empty()) distances.add(i - slow.back());
    slow.push_back(i);
    steps.slow_excess_ns += length(i) - steps.median_ns;
  }
  steps.slow = slow.size();
  if (distances.total() >= 2 && distances.share(distances.top()) > 0.6 && distances.top() > 1)
    steps.slow_every = distances.top();

  std::ranges::stable_sort(slow, std::greater<>(), length);
  slow.resize(std::min(slow.size(), kListed));
  for (const size_t i : slow) {
    // A step can also be slow with the GPU busy throughout, and then no gap explains it.
    const auto gaps = longest_in(idle, step(i), 1);
    const bool explained = !gaps.empty() && time_of(gaps[0]).length() * 4 >= length(i) - steps.median_ns;
    steps.slowest.push_back(explained ? describe_gap(timeline, host, gaps[0]) : Gap{});
    steps.slowest.back().time = step(i);
  }
  return steps;
}

}  // namespace

void add_gaps_and_steps(const Timeline& timeline, const Phases& phases, const Host& host, TraceSummary& summary) {
  for (const Pieces gap : longest_in(summary.idle, phases.steady, kListed)) {
    summary.longest_gaps.push_back(describe_gap(timeline, host, gap));
  }
  if (phases.step_starts.size() > 1) summary.steps = describe_steps(timeline, phases, host, summary.idle);
}

}  // namespace gpuwhy
