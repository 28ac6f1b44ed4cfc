#include "analyze/account/phases.hpp"

#include <numeric>

#include "analyze/thresholds.hpp"

namespace gpuwhy {
namespace {

/// Calls `add(phase, length)` for the parts of `set` that lie in `time`.
template <class Add>
void by_phase(const Phases& phases, const IntervalSet& set, Interval time, Add add) {
  const auto& changes = phases.outline.changes;
  if (phases.segment.to_recorded != nullptr) {
    for (const Interval part : set) add(phases.at(std::midpoint(part.start, part.end)), time.overlap(part));
    return;
  }
  if (changes.empty()) return add(0, set.overlap(time));
  auto change = std::ranges::upper_bound(changes, time.start, {}, &std::pair<Nanos, Index>::first);
  for (change -= change != changes.begin() ? 1 : 0; change != changes.end() && change->first < time.end; ++change) {
    const Nanos end = change + 1 != changes.end() ? (change + 1)->first : kForever;
    add(change->second, set.overlap({std::max(change->first, time.start), std::min(end, time.end)}));
  }
}

/// The time in which a tracer was attached, or in which the program ran with none.
IntervalSet between_windows(const Outline& outline) {
  if (outline.traced.empty()) return IntervalSet({kAllTime});
  return IntervalSet({{outline.traced.intervals().front().start, outline.traced_until}}).subtract(outline.traced);
}

}  // namespace

void PhaseAccount::add_idle(const Explained& judged) {
  const Phases& phases = judged.graph.phases;
  const size_t causes = all_causes().size();
  std::vector<std::pair<Nanos, size_t>> sums(parts_.size() * causes);
  size_t step = 0;
  for (const IdlePiece& piece : judged.idle.pieces) {
    const Nanos time = phases.steady.overlap(when(piece));
    if (time == 0) continue;
    while (step < phases.steps.size() && phases.steps[step].start <= piece.start) ++step;
    const auto cause = static_cast<size_t>(piece.cause);
    auto& [sum, occasions] = sums[(phases.at(std::midpoint(piece.start, piece.end)) * causes) + cause];
    sum += time;
    // Where no step has begun, each gap is an occasion.
    gaps_ += std::exchange(gap_end_, piece.end) != piece.start ? 1 : 0;
    const size_t occasion = steps_begun_ + step > 0 ? SIZE_MAX / 2 + steps_begun_ + step : gaps_;
    occasions += std::exchange(last_occasion_[cause], occasion) != occasion ? 1 : 0;
  }
  steps_begun_ += phases.steps.size();
  for (size_t i = 0; i < sums.size(); ++i) {
    if (sums[i].first == 0) continue;
    TraceSummary& trace = parts_[i / causes].trace;
    trace.steady_idle_ns[static_cast<Cause>(i % causes)] += sums[i].first;
    trace.occasions[static_cast<Cause>(i % causes)] += sums[i].second;
  }
}

void PhaseAccount::add(const Explained& recorded, const Explained& judged, bool keep_starts) {
  const Phases& phases = judged.graph.phases;
  outline_ = phases.gpu.outline;
  parts_.resize(outline_->phases.size());
  steps_.resize(parts_.size());
  last_occasion_.resize(all_causes().size(), SIZE_MAX);
  add_idle(judged);
  const Timeline& timeline = judged.graph.timeline;
  by_phase(phases, timeline.busy, phases.steady,
           [&](Index phase, Nanos time) { parts_[phase].trace.steady_busy_ns += time; });
  by_phase(recorded.graph.phases, recorded.graph.timeline.busy, recorded.graph.timeline.span,
           [&](Index phase, Nanos time) { parts_[phase].busy_ns += time; });
  for (Index i = 0; i < timeline.work.size(); ++i) {
    if (phases.work_starts.contains(timeline.work[i]->start))
      parts_[phases.of_work[i]].own_work_ns += timeline.work[i]->duration();
  }
  // Where most of a phase lies between windows, its typical step is one that tracing did not slow.
  if (!between_) between_ = between_windows(*outline_);
  std::optional<Replay::Times> untraced;
  for (Index phase = 0; phase < steps_.size(); ++phase) {
    if (phases.gpu.openers[phase].by == Opener::By::nothing) continue;
    const IntervalSet& time = outline_->phases[phase].time;
    const bool seldom_traced = &judged == &recorded && timeline.recording.fact(FactKey::trace) &&
                               time.intersect(*between_).length() * 2 > time.length();
    if (seldom_traced && !untraced) untraced = recorded.graph.replay.times({});
    steps_[phase].add(recorded, judged, seldom_traced ? &*untraced : nullptr, phase, keep_starts);
  }
}

size_t PhaseAccount::occasions(Cause cause) const {
  size_t count = 0;
  for (const Part& part : parts_) {
    if (const auto found = part.trace.occasions.find(cause); found != part.trace.occasions.end())
      count += found->second;
  }
  return count;
}

void PhaseAccount::count_compiling_as_startup() {
  for (Part& part : parts_) part.trace.steady_idle_ns.erase(Cause::compile);
}

void PhaseAccount::finish(const Recording& recording, const PhaseSamples& samples, TraceSummary& whole) {
  IntervalSet untraced = between_windows(*outline_).intersect(IntervalSet({outline_->steady}));
  if (!recording.selection.empty()) untraced = untraced.intersect(IntervalSet(recording.selection));
  Nanos longest = -1;
  for (size_t i = 0; i < parts_.size(); ++i) {
    const Phase& phase = outline_->phases[i];
    Part& part = parts_[i];
    TraceSummary& trace = part.trace;
    trace.steady_idle_ns.erase(Cause::startup);
    part.traced_ns = trace.steady_busy_ns;
    for (const auto& [cause, time] : trace.steady_idle_ns) part.traced_ns += time;
    for (const auto& [cause, count] : trace.occasions) whole.occasions[cause] += count;
    if (phase.steady) part.untraced_ns = phase.time.intersect(untraced).length();
    // The last of a series of checkpoints comes after all work.
    if (phase.steady && phase.kind == PhaseKind::checkpoint)
      part.untraced_ns += phase.time.overlap({std::max(outline_->steady.end, whole.steady.end), kForever});
    trace.steady = whole.steady;
    trace.steady_ns = whole.steady_ns;
    trace.replayed_ns = whole.replayed_ns;
    trace.main_process = whole.main_process;

    trace.steps = steps_[i].steps();
    if (!trace.steps) continue;
    trace.steady_steps = steps_[i].count_until(phase, whole.steady.end);
    trace.steps->busy_ns = std::llround(ratio(trace.steady_busy_ns, trace.steady_steps));
    for (const auto& [cause, time] : trace.steady_idle_ns) {
      if (cause != Cause::no_work) trace.steps->idle_ns[cause] = std::llround(ratio(time, trace.steady_steps));
    }
    if (const auto launching = trace.steps->idle_ns.find(Cause::launch_bound); launching != trace.steps->idle_ns.end())
      launching->second -= std::min(launching->second, steps_[i].added_by_tracing());
    // A server's utilization follows its load.
    if (!trace.steady_idle_ns.contains(Cause::no_work)) samples.correct(static_cast<Index>(i), *trace.steps);
    for (Gap& slow : trace.steps->slowest) {
      if (slow.cause == Cause::compile && !trace.steady_idle_ns.contains(Cause::compile)) slow.cause = Cause::startup;
    }
    if (phase.time.length() <= longest) continue;
    longest = phase.time.length();
    whole.steps = trace.steps;
    whole.steps_phase = phase.name;
    whole.steady_steps = trace.steady_steps;
  }
}

void PhaseAccount::describe(std::vector<Phase>& phases) const {
  for (size_t i = 0; i < parts_.size(); ++i) {
    phases[i].busy_ns = static_cast<double>(parts_[i].busy_ns);
    phases[i].steps = parts_[i].trace.steps;
  }
}

Nanos PhaseAccount::steady_ns() const {
  Nanos time = 0;
  for (const Part& part : parts_) time += part.traced_ns + part.untraced_ns;
  return time;
}

void PhaseSamples::add(const Segment& segment, DeviceId device) {
  const Outline& outline = *segment.outlines->main;
  sums_.resize(outline.phases.size());
  for (const Sample* sample : segment.samples[device]) {
    const Nanos time = sample->time - limits::kUtilizationLag;
    if (!segment.own.contains(sample->time) || !sample->utilization_pct) continue;
    const double percent = *sample->utilization_pct;
    Sum& sum = sums_[outline.phase_at(time)];
    sum.in_all.add(percent, percent);
    if (outline.traced.contains(time)) {
      sum.in_windows.add(percent, percent);
      ++sum.traced_count;
    } else {
      sum.percent += percent;
      ++sum.count;
    }
  }
}

// A step gives the GPU the same work whether it is traced or not, so its length goes inversely with the utilization.
// That holds of a sample that spans several steps, and a difference of a few points is within the driver's rounding.
void PhaseSamples::correct(Index phase, Steps& steps) const {
  constexpr Nanos kLongestStep = 100 * kMillisecond;
  constexpr size_t kFewestSamples = 20;
  constexpr double kLeastPoints = 4;
  if (phase >= sums_.size() || steps.traced_median_ns == 0 || steps.traced_median_ns > kLongestStep) return;
  const Sum& sum = sums_[phase];
  if (sum.traced_count < kFewestSamples || sum.in_windows.median() - sum.in_all.median() < kLeastPoints) return;
  const Nanos median =
      std::llround(static_cast<double>(steps.traced_median_ns) * ratio(sum.in_windows.median(), sum.in_all.median()));
  if (median <= steps.median_ns) return;
  steps.idle_ns[Cause::unknown] += median - steps.median_ns;
  steps.median_ns = median;
}

void PhaseSamples::add_untraced(const Outline& outline, std::vector<Phase>& phases) const {
  const IntervalSet between = between_windows(outline);
  for (size_t i = 0; i < phases.size(); ++i) {
    Phase& phase = phases[i];
    phase.traced_ns = phase.time.intersect(outline.traced).length();
    const auto untraced = static_cast<double>(phase.time.intersect(between).length());
    const bool sampled = i < sums_.size() && sums_[i].count > 0;
    const Reading share = sampled               ? Reading(ratio(sums_[i].percent / 100, sums_[i].count))
                          : phase.traced_ns > 0 ? Reading(ratio(*phase.busy_ns, phase.traced_ns))
                                                : Reading();
    if (untraced > 0) phase.busy_ns = phase.busy_ns.value_or(0) + (untraced * *share);
  }
}

}  // namespace gpuwhy
