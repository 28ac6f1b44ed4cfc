#include "analyze/account/sampled_idle.hpp"

#include <utility>

#include "analyze/thresholds.hpp"

namespace gpuwhy {
namespace {

/// Long enough for the driver's average and for a few dozen stacks, and short enough to show a stall on its own.
constexpr Nanos kJudgedSlice = 500 * kMillisecond;

/// The frameworks let go of the GIL for each launch, so code that holds it this much launches nothing.
constexpr double kHoldsGil = 0.95;
constexpr size_t kFewestOfCode = 20;

/// Even the shortest kernels, launched one after another, read as more than this; and copies as more than this rate.
constexpr double kNoLaunchesPct = 2;
constexpr double kNoCopiesBytesPerSecond = 2e8;

/// Of a core: what a process uses that is at work, and not one that waits.
constexpr double kWorkingCores = 0.5;

/// Other threads that use this much could be the ones that launch.
constexpr double kRivalCores = 0.1;

bool runs(const Activity& activity) {
  return activity.state == ThreadState::running || activity.state == ThreadState::collecting_garbage;
}

bool feeds_gpu(const StackReader& stacks, StackId stack) {
  return stacks.drives_gpu(stack) && stacks.purpose(stack) != Role::loading_data &&
         stacks.purpose(stack) != Role::importing;
}

/// The one that is most often inside a framework or the driver. With none, a main thread that has no rival.
std::optional<Host::Thread> feeding_thread(const Segment& segment, const std::set<ProcessId>& processes) {
  const StackReader& stacks = segment.host.stacks();
  Tally<Host::Thread> feeding;
  std::optional<Host::Thread> main;
  bool has_rival = false;
  for (const Host::Thread& thread : segment.host.threads()) {
    if (!processes.contains(thread.first)) continue;
    size_t fed = 0, ran = 0;
    for (const Activity& activity : segment.host.during(thread, segment.own)) {
      fed += feeds_gpu(stacks, activity.stack) ? 1 : 0;
      ran += runs(activity) && stacks.purpose(activity.stack) == Role::none && !stacks.is_housekeeping(activity.stack)
                 ? 1
                 : 0;
    }
    if (fed >= limits::kRecurring) feeding.add(thread, fed);
    const bool is_main = std::cmp_equal(thread.second, segment.recording.processes[thread.first].pid);
    if (is_main && !main) main = thread;
    has_rival |= thread != main && thread.first == main.value_or(thread).first && ran >= limits::kRecurring;
  }
  if (!feeding.empty()) return feeding.top();
  // A library's own threads have no Python stacks, and show only in the process's use of the CPU.
  const auto cores = [&](ThreadId thread) { return *segment.host.used({main->first, thread}, segment.own).cores(); };
  return !main || has_rival || cores(0) - cores(main->second) >= kRivalCores ? std::nullopt : main;
}

/// Tells which samples of one thread are surely of a cause.
class SampleJudge {
 public:
  SampleJudge(const Segment& segment, Host::Thread thread)
      : recording_(segment.recording), stacks_(segment.host.stacks()) {
    for (const Activity& activity : segment.host.during(thread, segment.own)) {
      if (!runs(activity) || activity.stack == StackId::none) continue;
      const bool holds = activity.gil_holder == thread.second && !stacks_.drives_gpu(activity.stack);
      by_line_[stacks_.where(activity.stack)].add(holds);
      by_function_[function_of(activity.stack)].add(holds);
    }
    const auto works = [&](ProcessId id) { return *segment.host.used({id, 0}, segment.own).cores() >= kWorkingCores; };
    for (const ProcessId id : recording_.processes.ids())
      awaits_children_ |= id != thread.first && descends(recording_, id, thread.first) && works(id);
    awaits_children_ &= !works(thread.first);
  }

  /// `sync` for a wait on the GPU, and `unknown` for what may be launching.
  Cause cause_of(const Activity& activity, bool gpu_is_still) {
    if (activity.stack == StackId::none) return !runs(activity) && awaits_children_ ? Cause::input : Cause::unknown;
    if (activity.cause != Cause::host_compute && activity.cause != Cause::host_wait) return activity.cause;
    if (activity.state == ThreadState::collecting_garbage || activity.state == ThreadState::gil) return activity.cause;
    const auto [waits, added] = waits_for_gpu_.try_emplace(activity.stack);
    if (added) waits->second = waits_for_gpu(recording_, activity.stack);
    if (waits->second) return Cause::sync;
    if (stacks_.drives_gpu(activity.stack)) return Cause::unknown;
    if (runs(activity)) return gpu_is_still || only_computes(activity.stack) ? Cause::host_compute : Cause::unknown;
    // The driver and XLA also block on locks and pipes while they wait for the GPU.
    const bool may_be_gpu = activity.state == ThreadState::lock || activity.state == ThreadState::pipe ||
                            activity.state == ThreadState::other_wait;
    return may_be_gpu && !gpu_is_still && is_python(activity.stack) && stacks_.purpose(activity.stack) == Role::none
               ? Cause::unknown
               : Cause::host_wait;
  }

 private:
  bool is_python(StackId stack) const {
    return recording_.frames[recording_.stacks[stack].frame].language == Language::python;
  }

  std::pair<StringId, StringId> function_of(StackId stack) const {
    const Frame& frame = recording_.frames[stacks_.where(stack)];
    return {frame.file, frame.function};
  }

  /// A native stack shows the driver where it is in it. A Python stack does not show what its last line calls.
  bool only_computes(StackId stack) {
    const auto holds = [](const Tally<bool>& gil) {
      return gil.total() >= kFewestOfCode && gil.share(true) >= kHoldsGil;
    };
    return !is_python(stack) || holds(by_line_[stacks_.where(stack)]) || holds(by_function_[function_of(stack)]);
  }

  const Recording& recording_;
  const StackReader& stacks_;
  std::map<FrameId, Tally<bool>> by_line_;
  std::map<std::pair<StringId, StringId>, Tally<bool>> by_function_;
  std::map<StackId, bool> waits_for_gpu_;
  bool awaits_children_ = false;
};

/// A program that was not seen to start has no start-up.
bool is_judged(const Segment& segment, ProcessId process, Nanos time, bool is_warm) {
  const Outline& outline = *segment.outlines->main;
  const Phase& phase = outline.phases[outline.phase_at(time)];
  if (!is_warm) return phase.steady;
  return outline.process != process || (phase.kind != PhaseKind::compile && phase.kind != PhaseKind::import);
}

void add_slice(Interval slice, std::span<const Sample* const> samples, SampleJudge& judge, SampledIdle& result) {
  const Segment& segment = result.segment;
  double utilization = 0, readings = 0;
  bool is_still = true;
  for (const Sample* sample : samples) {
    if (!sample->utilization_pct) continue;
    utilization += *sample->utilization_pct;
    ++readings;
    is_still &=
        *sample->utilization_pct < kNoLaunchesPct &&
        sample->pcie_rx_bytes_per_s.value_or(0) + sample->pcie_tx_bytes_per_s.value_or(0) < kNoCopiesBytesPerSecond;
  }
  if (readings == 0) return;
  const double idle_share = std::clamp(1 - (utilization / readings / 100), 0.0, 1.0);
  const double starvation = segment.host.used(result.thread, slice).starvation();
  const double starved = starvation >= limits::kStarved ? starvation : 0;

  const bool is_warm = segment.recording.fact(FactKey::began).has_value();
  Tally<Cause> times;
  for (const Activity& activity : segment.host.during(result.thread, slice)) {
    if (!is_judged(segment, result.thread.first, activity.time, is_warm)) continue;
    const auto add = [&](Cause cause, double share) {
      const double time = share * static_cast<double>(activity.stands_for.length());
      if (time <= 0) return;
      times.add(cause, time);
      result.pieces.push_back({&activity, cause, time * idle_share});
    };
    add(Cause::cpu_starved, runs(activity) ? starved : 0);
    add(judge.cause_of(activity, is_still), runs(activity) ? 1 - starved : 1);
  }
  const double idle = idle_share * times.total();
  const double not_waiting = times.total() * (1 - times.share(Cause::sync));
  result.judged_ns += times.total();
  result.idle_ns += idle;
  for (const auto& [cause, time] : times) {
    SampledIdle::Bounds& bounds = result.bounds[cause];
    bounds.most += std::min(idle, time);
    bounds.least += std::clamp(idle - (not_waiting - time), 0.0, std::min(idle, time));
  }
}

}  // namespace

bool waits_for_gpu(const Recording& recording, StackId stack) {
  const Frame& frame = recording.frames[recording.stacks[stack].frame];
  return says(recording.text(frame.function) + " " + recording.text(frame.source), Says::waits_for_gpu);
}

std::optional<SampledIdle> sample_idle(const Segment& segment, DeviceId device, const std::set<ProcessId>& processes,
                                       Interval held) {
  const std::span<const Sample* const> samples = segment.samples[device];
  const bool has_worked = std::ranges::any_of(samples, [](const Sample* each) { return *each->utilization_pct > 0; });
  const auto thread = has_worked ? feeding_thread(segment, processes) : std::nullopt;
  if (!thread) return std::nullopt;

  const Interval time{std::max({segment.own.start, segment.extent.start, held.start}),
                      std::min({segment.own.end, segment.extent.end, held.end})};
  SampledIdle result{segment, *thread, time};
  SampleJudge judge(segment, *thread);
  const auto first_after = [&](Nanos moment) {
    return std::ranges::lower_bound(samples, moment + limits::kUtilizationLag, {}, &Sample::time);
  };
  // Each slice begins at a sample, so a gap in the sampling costs nothing.
  for (auto first = first_after(result.time.start); first != samples.end();) {
    const Nanos start = (*first)->time - limits::kUtilizationLag;
    if (start >= result.time.end) break;
    const auto past = first_after(start + kJudgedSlice);
    const Nanos next = past != samples.end() ? (*past)->time - limits::kUtilizationLag : samples.back()->time;
    add_slice({start, std::min({next, start + (2 * kJudgedSlice), result.time.end})}, {first, past}, judge, result);
    first = past;
  }
  return result;
}

}  // namespace gpuwhy
