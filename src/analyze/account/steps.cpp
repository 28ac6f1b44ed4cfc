#include "analyze/account/steps.hpp"

#include <span>

#include "analyze/thresholds.hpp"

namespace gpuwhy {
namespace {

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

Gap describe_gap(const Timeline& timeline, Pieces pieces) {
  const Host& host = timeline.segment.host;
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
  gap.stack = stacks.top();
  if (stacks.empty() && call != timeline.calls.begin()) gap.stack = host.mostly(thread_of(call[-1]), gap.time).second;
  if (gap.stack == StackId::none && call != timeline.calls.begin()) gap.stack = host.site_of(*call[-1].call);
  gap.where = host.stacks().where(gap.stack);
  gap.range = innermost_range(timeline.recording, pieces.front().process, gap.time);
  return gap;
}

/// Nothing for a step that was not traced whole. Time that the user has left out, as between the ranges of `--range`,
/// is no part of a step and no hole in it.
std::optional<Nanos> step_length(const Timeline& timeline, const IntervalSet& selected, Interval step) {
  const Nanos traced = timeline.traced.overlap(step);
  const bool whole = traced >= (selected.intervals().size() > 1 ? selected.overlap(step) : step.length());
  return whole ? std::optional(traced) : std::nullopt;
}

std::vector<Nanos> own_step_starts(const GpuGraph& graph) {
  std::vector<Nanos> starts = graph.phases.step_starts;
  std::erase_if(starts, [&](Nanos start) { return !graph.timeline.segment.own.contains(start); });
  return starts;
}

}  // namespace

std::vector<Gap> longest_gaps(const Timeline& timeline, const Idle& idle, Interval time, size_t count) {
  std::vector<Gap> gaps;
  for (const Pieces gap : longest_in(idle.pieces, time, count)) gaps.push_back(describe_gap(timeline, gap));
  return gaps;
}

void keep_longest(std::vector<Gap>& longest, const std::vector<Gap>& more) {
  longest.insert(longest.end(), more.begin(), more.end());
  longest = largest_first(std::move(longest), [](const Gap& gap) { return gap.time.length(); }, limits::kListed);
}

Nanos StepAccount::Loop::slow_from() const {
  const double median = lengths.median().mean();
  return std::llround(std::max(limits::kSlowStepFactor * median, median + limits::kSlowStepExcess));
}

void StepAccount::add(const GpuGraph& graph, const Idle& idle, bool keep_starts) {
  const Timeline& timeline = graph.timeline;
  if (graph.phases.step_starts.empty() && graph.phases.steady.length() > 0) open_.reset();
  std::vector<Nanos> starts = own_step_starts(graph);
  const Nanos steady = timeline.traced.overlap(graph.phases.steady);
  steady_ns_ += steady;
  if (starts.empty()) return;
  Loop& loop = loops_[graph.phases.opener];
  loop.steady_ns += steady;
  Steps& steps = loop.steps;
  if (keep_starts) steps.starts.insert(steps.starts.end(), starts.begin(), starts.end());
  if (std::exchange(open_, graph.phases.opener) == graph.phases.opener) starts.insert(starts.begin(), loop.last_start);
  loop.last_start = starts.back();
  loop.operations.add(graph.phases.step_operations, starts.size());

  const IntervalSet selected(timeline.recording.selection);
  std::vector<Nanos> lengths(starts.size() - 1);
  for (size_t i = 0; i < lengths.size(); ++i) {
    const auto length = step_length(timeline, selected, {starts[i], starts[i + 1]});
    lengths[i] = length.value_or(0);
    if (length) loop.lengths.add(*length);
    if (length && !graph.untraced) loop.untraced_lengths.add(*length);
  }
  const std::vector<Nanos> moved = graph.untraced ? own_step_starts(*graph.untraced->graph) : std::vector<Nanos>();
  for (size_t i = 1; i < moved.size(); ++i) {
    if (const auto length = step_length(graph.untraced->graph->timeline, selected, {moved[i - 1], moved[i]}))
      loop.untraced_lengths.add(*length);
  }

  const Nanos slow_from = loop.slow_from();
  const auto median = std::llround(loop.lengths.median().mean());
  std::vector<size_t> slow;
  for (size_t i = 0; i < lengths.size(); ++i) {
    if (lengths[i] < slow_from) continue;
    if (loop.last_slow) loop.slow_distances.add(steps.total + i - *loop.last_slow);
    loop.last_slow = steps.total + i;
    slow.push_back(i);
  }
  steps.total += lengths.size();
  std::vector<Gap> slowest;
  for (const size_t i : largest_first(std::move(slow), [&](size_t each) { return lengths[each]; }, limits::kListed)) {
    // A step can also be slow with the GPU busy throughout, and then no gap explains it.
    const auto gaps = longest_gaps(timeline, idle, {starts[i], starts[i + 1]}, 1);
    const bool explained = !gaps.empty() && gaps[0].time.length() * 4 >= lengths[i] - median;
    slowest.emplace_back(explained ? gaps[0] : Gap{}).time = {starts[i], starts[i + 1]};
  }
  keep_longest(steps.slowest, slowest);
}

void StepAccount::report(TraceSummary& trace) const {
  const auto main = std::ranges::max_element(loops_, {}, [](const auto& entry) { return entry.second.steady_ns; });
  if (main == loops_.end() || main->second.lengths.count() == 0 || main->second.steady_ns * 2 < steady_ns_) return;
  const Loop& loop = main->second;
  Steps& steps = trace.steps.emplace(loop.steps);
  const double median = loop.lengths.median().mean();
  steps.median_ns = std::llround(loop.untraced_lengths.count() > 0 ? loop.untraced_lengths.median().mean() : median);
  steps.operations = loop.operations.top();
  const auto slow = loop.lengths.from(static_cast<double>(loop.slow_from()));
  steps.slow = slow.count;
  steps.slow_excess_ns = std::llround(slow.sum - (static_cast<double>(slow.count) * median));
  steps.slowest.resize(std::min(steps.slowest.size(), steps.slow));
  const Tally<size_t>& distances = loop.slow_distances;
  if (distances.total() >= 2 && distances.share(distances.top()) > 0.6 && distances.top() > 1)
    steps.slow_every = distances.top();
  trace.steady_steps =
      static_cast<double>(steps.total) + std::clamp(ratio(trace.steady.end - loop.last_start, median), 0.0, 1.0);
}

}  // namespace gpuwhy
