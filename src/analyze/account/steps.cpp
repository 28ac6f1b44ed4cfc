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

std::vector<StepStart> starts_in(const GpuGraph& graph, Index phase) {
  std::vector<StepStart> starts = graph.phases.steps;
  std::erase_if(starts, [&](const StepStart& step) { return step.phase != phase; });
  return starts;
}

/// Measures steps from one start on the GPU to the next.
class StepRuler {
 public:
  StepRuler(const Explained& gpu, Index phase)
      : timeline_(gpu.graph.timeline),
        own_(gpu.graph.phases.outline.phases[phase].time),
        selected_(timeline_.recording.selection) {
    for (const IdlePiece& piece : gpu.idle.pieces) {
      if (piece.cause == Cause::no_work) waiting_.append(when(piece));
    }
  }

  /// Nothing for a step that was not traced whole. Time that the user has left out, as between the ranges of `--range`,
  /// is no part of a step and no hole in it.
  std::optional<Nanos> length(const StepStart& from, const StepStart& to) const {
    const Interval step{from.start, to.start};
    const Nanos traced = timeline_.traced.overlap(step);
    if (traced < (selected_.intervals().size() > 1 ? selected_.overlap(step) : step.length())) return std::nullopt;
    return traced - waiting_.overlap(step);
  }

  Nanos in_other_phases(const StepStart& from, const StepStart& to) const {
    const Interval time{from.launched, to.launched};
    return (selected_.empty() ? time.length() : selected_.overlap(time)) - own_.overlap(time);
  }

 private:
  const Timeline& timeline_;
  const IntervalSet& own_;
  IntervalSet selected_;
  IntervalSet waiting_;
};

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

Nanos StepAccount::slow_from() const {
  const double median = lengths_.median().mean();
  return std::llround(std::max(limits::kSlowStepFactor * median, median + limits::kSlowStepExcess));
}

void StepAccount::add(const Explained& recorded, const Explained& judged, const Replay::Times* untraced, Index phase,
                      bool keep_starts) {
  std::vector<StepStart> starts = starts_in(recorded.graph, phase);
  if (starts.empty()) return;
  for (const StepStart& step : starts) {
    if (keep_starts) steps_.starts.push_back(step.start);
  }
  const size_t first_own = last_ ? 1 : 0;
  if (last_) starts.insert(starts.begin(), *last_);
  last_ = starts.back();

  const StepRuler ruler(recorded, phase);
  std::vector<Nanos> lengths(starts.size() - 1);
  for (size_t i = 0; i < lengths.size(); ++i) {
    const auto length = ruler.length(starts[i], starts[i + 1]);
    if (!length) continue;
    operations_.add(starts[i + 1].operations - starts[i].operations);
    const Nanos others = ruler.in_other_phases(starts[i], starts[i + 1]);
    if (others > 0 || recorded.graph.phases.outline.is_hooked({starts[i].launched, starts[i + 1].launched})) {
      if (*length > others) interrupted_lengths_.add(*length - others);
      continue;
    }
    lengths_.add(lengths[i] = *length);
    if (untraced != nullptr && i >= first_own) {
      const Nanos replayed = untraced->work[starts[i + 1].work].start - untraced->work[starts[i].work].start;
      untraced_lengths_.add(*length - (starts[i + 1].start - starts[i].start - replayed));
      replayed_ = true;
    } else if (untraced == nullptr && &judged == &recorded) {
      untraced_lengths_.add(*length);
    }
  }
  const std::vector<StepStart> moved = &judged != &recorded ? starts_in(judged.graph, phase) : std::vector<StepStart>();
  const StepRuler moved_ruler(judged, phase);
  for (size_t i = 1; i < moved.size(); ++i) {
    const auto length = moved_ruler.length(moved[i - 1], moved[i]);
    if (length && moved_ruler.in_other_phases(moved[i - 1], moved[i]) == 0) untraced_lengths_.add(*length);
  }
  add_slow(recorded, starts, lengths);
  steps_.total += lengths.size();
}

void StepAccount::add_slow(const Explained& recorded, const std::vector<StepStart>& starts,
                           const std::vector<Nanos>& lengths) {
  const Nanos least = slow_from();
  const auto median = std::llround(lengths_.median().mean());
  std::vector<size_t> slow;
  for (size_t i = 0; i < lengths.size(); ++i) {
    if (lengths[i] < least) continue;
    if (last_slow_) slow_distances_.add(steps_.total + i - *last_slow_);
    last_slow_ = steps_.total + i;
    slow.push_back(i);
  }
  std::vector<Gap> slowest;
  for (const size_t i : largest_first(std::move(slow), [&](size_t each) { return lengths[each]; }, limits::kListed)) {
    // A step can also be slow with the GPU busy throughout, and then no gap explains it.
    const Interval step{starts[i].start, starts[i + 1].start};
    const auto gaps = longest_gaps(recorded.graph.timeline, recorded.idle, step, 1);
    const bool explained = !gaps.empty() && gaps[0].time.length() * 4 >= lengths[i] - median;
    const bool has_holes = recorded.graph.timeline.recording.selection.size() > 1;
    slowest.emplace_back(explained ? gaps[0] : Gap{}).time = {step.start,
                                                              has_holes ? step.start + lengths[i] : step.end};
  }
  keep_longest(steps_.slowest, slowest);
}

std::optional<Steps> StepAccount::steps() const {
  const Histogram<>& best = untraced_lengths_.count() > 0 ? untraced_lengths_
                            : lengths_.count() > 0        ? lengths_
                                                          : interrupted_lengths_;
  if (best.count() == 0) return std::nullopt;
  Steps steps = steps_;
  steps.median_ns = std::llround(best.median().mean());
  if (replayed_) steps.traced_median_ns = std::llround(lengths_.median().mean());
  steps.operations = operations_.median();
  const auto slow = lengths_.from(static_cast<double>(slow_from()));
  steps.slow = slow.count;
  steps.slow_excess_ns = std::llround(slow.sum - (static_cast<double>(slow.count) * lengths_.median().mean()));
  steps.slowest.resize(std::min(steps.slowest.size(), steps.slow));
  if (slow_distances_.total() >= 2 && slow_distances_.share(slow_distances_.top()) > 0.6 && slow_distances_.top() > 1)
    steps.slow_every = slow_distances_.top();
  return steps;
}

double StepAccount::count_until(const Phase& phase, Nanos end) const {
  if (!last_) return 0;
  return static_cast<double>(steps_.total) +
         std::clamp(ratio(phase.time.overlap({last_->start, end}), lengths_.median().mean()), 0.0, 1.0);
}

}  // namespace gpuwhy
