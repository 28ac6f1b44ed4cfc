#include "analyze/account/stalls.hpp"

#include "analyze/account/steps.hpp"
#include "analyze/thresholds.hpp"

namespace gpuwhy {
namespace {

/// The driver averages utilization over a sixth of a second or more.
constexpr Nanos kShortestStall = 300 * kMillisecond;

/// A stall is a fall to this part of the usual utilization, which must be high enough to fall from.
constexpr double kStalledShare = 0.15;
constexpr double kLeastUsualPct = 10;

}  // namespace

void StallAccount::add(const Timeline& timeline, const Phases& phases, Interval steady) {
  if (timeline.untraced.empty()) return;
  const Segment& segment = timeline.segment;
  if (const auto threads = timeline.launching_threads(timeline.main_process); !threads.empty())
    thread_ = {timeline.main_process, threads.top()};

  std::vector<const Sample*> samples;
  for (const Sample* sample : segment.samples[timeline.device]) {
    if (!segment.own.contains(sample->time) || sample->time < steady.start + limits::kUtilizationLag ||
        !sample->utilization_pct)
      continue;
    samples.push_back(sample);
    utilization_.add(*sample->utilization_pct);
  }
  const double usual = utilization_.quantile(0.75).mean();
  for (const Sample* sample : samples) {
    const Nanos now = sample->time - limits::kUtilizationLag;
    const Nanos before = std::exchange(previous_, now);
    if (usual < kLeastUsualPct || *sample->utilization_pct <= kStalledShare * usual) continue;
    const Interval low{std::exchange(busy_, now).value_or(now), now};
    if (before - low.start < kShortestStall || timeline.untraced.overlap(low) < kShortestStall) continue;
    const auto [cause, stack] = segment.host.mostly(thread_, low);
    const Gap stall{low, cause, stack, segment.host.stacks().where(stack)};
    // Checkpoints and what happens once have findings of their own.
    const Phase& phase = phases.outline.phases[phases.at(low.start + (low.length() / 2))];
    if (phase.steady && phase.kind != PhaseKind::checkpoint) {
      by_cause_[cause].lines.add(stall.where, low.length());
      by_cause_[cause].lengths.add(low.length(), low);
    }
    keep_longest(stalls_.longest, {stall});
    ++stalls_.count;
    stalls_.time.append(low);
  }
}

void StallAccount::add_findings(const Recording& recording, const DeviceReport& report,
                                std::vector<Finding>& findings) const {
  for (const auto& [cause, stalls] : by_cause_) {
    const uint64_t count = stalls.lengths.count();
    if (cause == Cause::unknown || cause == Cause::startup || cause == Cause::no_work || is_of_job(cause)) continue;
    if (cause == Cause::compile && count < limits::kRecurring) continue;
    const Interval steady = report.trace->steady;
    Finding sampled{.cause = cause,
                    .saving = ratio(stalls.lengths.sum(), std::max(steady.end, busy_.value_or(0)) - steady.start),
                    .where = place_of(recording, stalls.lines.top()),
                    .evidence = {Statement("untraced-stalls")
                                     .count("stalls", count)
                                     .time("each", ratio(stalls.lengths.sum(), count))
                                     .text("cause", name_of(cause))},
                    .remedy = Remedy("stall-less"),
                    .device = report.device,
                    .process = report.trace->main_process,
                    .example = stalls.lengths.median().example};
    const auto traced = std::ranges::find(findings, cause, &Finding::cause);
    if (traced == findings.end()) {
      findings.push_back(std::move(sampled));
    } else if (traced->saving.value_or(0) * 2 < sampled.saving) {
      *traced = std::move(sampled);
    }
  }
}

}  // namespace gpuwhy
