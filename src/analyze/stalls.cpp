#include "analyze/stalls.hpp"

#include <fmt/core.h>

#include "analyze/pauses.hpp"
#include "analyze/thresholds.hpp"
#include "base/units.hpp"

namespace gpuwhy {
namespace {

/// The driver averages utilization over a sixth of a second or more, and publishes it afterwards.
constexpr Nanos kShortestStall = 300 * kMillisecond;
constexpr Nanos kUtilizationLag = 150 * kMillisecond;

/// A stall is a fall to this part of the usual utilization, which must be high enough to fall from.
constexpr double kStalledShare = 0.15;
constexpr double kLeastUsualPct = 10;

constexpr size_t kListed = 10;

/// Those that work ended. `end` becomes the last time at which there was any.
std::vector<Interval> low_stretches(const Timeline& timeline, Nanos start, Nanos& end) {
  std::vector<const Sample*> samples;
  std::vector<double> utilization;
  for (const Sample& sample : timeline.recording.samples) {
    if (sample.device != timeline.device || sample.time < start + kUtilizationLag || !sample.utilization_pct) continue;
    samples.push_back(&sample);
    utilization.push_back(*sample.utilization_pct);
  }
  const double usual = quantile(std::move(utilization), 0.75);
  std::vector<Interval> low;
  const Sample* busy = nullptr;
  const Sample* previous = nullptr;
  for (const Sample* sample : samples) {
    if (usual >= kLeastUsualPct && *sample->utilization_pct > kStalledShare * usual) {
      if (busy != nullptr && previous->time - busy->time >= kShortestStall) {
        low.push_back({busy->time - kUtilizationLag, sample->time - kUtilizationLag});
      }
      busy = sample;
      end = std::max(end, sample->time - kUtilizationLag);
    }
    previous = sample;
  }
  return low;
}

Host::Thread feeding_thread(const Timeline& timeline) {
  Tally<Host::Thread> threads;
  for (const HostCall& call : timeline.calls) {
    if (call.work != kNoIndex && call->process == timeline.main_process) threads.add(thread_of(call));
  }
  return threads.top();
}

Gap explain(const Host& host, Host::Thread thread, Interval time) {
  Tally<Cause> causes;
  for (const Activity& activity : host.during(thread, time)) causes.add(activity.cause);
  Tally<StackId> stacks;
  for (const Activity& activity : host.during(thread, time)) {
    if (activity.cause == causes.top()) stacks.add(activity.stack);
  }
  return {.time = time, .cause = causes.top(), .stack = stacks.top(), .where = host.stacks().where(stacks.top())};
}

Finding verdict_on(const Timeline& timeline, Cause cause, const std::vector<Gap>& stalls, Nanos steady_ns) {
  Tally<FrameId> lines;
  for (const Gap& stall : stalls) lines.add(stall.where, stall.time.length());
  return {
      .cause = cause,
      .device = timeline.device,
      .process = timeline.main_process,
      .saving = ratio(lines.total(), steady_ns),
      .where = lines.top(),
      .headline = "The GPU stalls now and then.",
      .evidence = fmt::format(
          "Between the traced windows, samples show {} of about {}, in which the feeding thread's time counts as {}.",
          format_count(stalls.size(), "stall", "stalls"), format_time(ratio(lines.total(), stalls.size())),
          name_of(cause)),
      .advice = "Do that less often, or in another thread or process. --trace full would show each stall in detail.",
      .example = stalls[stalls.size() / 2].time};
}

}  // namespace

void add_stalls(const Timeline& timeline, const Host& host, TraceSummary& trace, std::vector<Finding>& verdicts) {
  if (trace.untraced_ns == 0) return;
  const IntervalSet holes = untraced_time(timeline);
  const Host::Thread thread = feeding_thread(timeline);
  Nanos end = trace.steady.end;
  std::map<Cause, std::vector<Gap>> by_cause;
  for (const Interval& low : low_stretches(timeline, trace.steady.start, end)) {
    if (holes.overlap(low) < kShortestStall) continue;
    const Gap stall = explain(host, thread, low);
    by_cause[stall.cause].push_back(stall);
    trace.stalls.longest.push_back(stall);
    ++trace.stalls.count;
    trace.stalls.total_ns += low.length();
  }
  std::ranges::stable_sort(trace.stalls.longest, std::greater<>(), [](const Gap& gap) { return gap.time.length(); });
  trace.stalls.longest.resize(std::min(trace.stalls.count, kListed));

  for (const auto& [cause, stalls] : by_cause) {
    if (cause == Cause::unknown || cause == Cause::startup || cause == Cause::no_work) continue;
    if (cause == Cause::compile && stalls.size() < limits::kRecurring) continue;
    Finding sampled = verdict_on(timeline, cause, stalls, end - trace.steady.start);
    const auto traced = std::ranges::find(verdicts, cause, &Finding::cause);
    if (traced == verdicts.end()) {
      verdicts.push_back(std::move(sampled));
    } else if (traced->saving.value_or(0) * 2 < sampled.saving) {
      *traced = std::move(sampled);
    }
  }
}

}  // namespace gpuwhy
