#include "analyze/diagnosis.hpp"

#include <fmt/core.h>

#include <set>

#include "analyze/causes/causes.hpp"
#include "analyze/cpu.hpp"
#include "analyze/gaps.hpp"
#include "analyze/idle_lines.hpp"
#include "analyze/job/job.hpp"
#include "analyze/limit.hpp"
#include "analyze/links.hpp"
#include "analyze/memory.hpp"
#include "analyze/stalls.hpp"
#include "analyze/stretches.hpp"
#include "analyze/totals.hpp"
#include "analyze/untraced_graphs.hpp"

namespace gpuwhy {
namespace {

std::string why_unknown(const Timeline& timeline, const TraceSummary& trace) {
  Tally<bool> launched;
  for (const IdlePiece& piece : trace.idle) {
    if (piece.cause != Cause::unknown) continue;
    const auto next =
        std::ranges::lower_bound(timeline.by_start, piece.end, {}, [&](Index i) { return timeline.work[i]->start; });
    const Index call = next != timeline.by_start.end() ? timeline.work[*next].call : kNoIndex;
    launched.add(call != kNoIndex && timeline.calls[call]->end <= piece.start, trace.steady.overlap(when(piece)));
  }
  if (launched.share(true) <= 0.5 &&
      ratio(trace.steady_holes_ns, trace.steady_ns) * 2 > trace.idle_share(Cause::unknown))
    return "The trace has lost some of the GPU's work, which may have run in much of the time that looks idle.";
  if (launched.share(true) > 0.5) {
    return "In much of the idle time, work had been launched and did not start. The host is not to blame: another "
           "process had the GPU, or the work waited for something that this trace lacks.";
  }
  if (timeline.recording.host_samples.empty()) {
    return "Much of the idle time has no known cause, since this recording has no samples of the host. `gpuwhy run` "
           "takes them.";
  }
  const auto source = timeline.recording.fact("source");
  return fmt::format(
      "Much of the idle time has no known cause. `gpuwhy report --all` lists the longest gaps; {} would name them.",
      source == "torch.profiler" ? "record_function"
      : source == "jax.profiler" ? "jax.profiler.TraceAnnotation"
                                 : "NVTX ranges");
}

// Where CUPTI stays attached, over half of its cost to a launch-bound PyTorch step stays between windows.
double tracer_time(const Timeline& timeline, const Replay& replay, const TraceSummary& trace) {
  const bool absent = timeline.recording.fact("cupti.between_windows", timeline.main_process) == "absent";
  const double share_between_windows = absent ? 0 : 0.6;
  const auto added =
      static_cast<double>(trace.graph_tracing_ns > 0 ? trace.graph_tracing_ns : replay.added_by_tracing());
  return added * (1 + (share_between_windows * ratio(trace.untraced_ns, trace.steady_ns + trace.graph_tracing_ns)));
}

class Analyst {
 public:
  Analyst(const Recording& recording, const Surroundings& surroundings)
      : recording_(recording), surroundings_(surroundings), samples_(recording), calls_(recording), host_(recording) {}

  Diagnosis run();

 private:
  void examine_device(DeviceId device);
  void examine_trace(DeviceReport& report);
  std::vector<Finding> judge_untraced(const UntracedGraphs& untraced, DeviceReport& report) const;
  bool would_be_traced() const;
  void examine_processes();
  void gather_remarks();

  const Recording& recording_;
  const Surroundings& surroundings_;
  SampleIndex samples_;
  CallIndex calls_;
  Host host_;
  std::map<DeviceId, Tenants> tenants_;
  std::map<ProcessId, Interval> steady_;
  std::vector<Finding> verdicts_;
  Diagnosis diagnosis_;
};

/// Whether no operation on a GPU means that it had none.
bool Analyst::would_be_traced() const {
  const auto untraced = [](const Process& process) { return process.opened_gpu && !process.tracer_worked; };
  const auto launches = [](const Call& call) { return call.kind == CallKind::launch && call.result == 0; };
  const bool blind =
      recording_.operations.empty() && recording_.selection.empty() && std::ranges::any_of(recording_.calls, launches);
  const auto lasts = [](const Traced& traced) { return traced.end > traced.start; };
  return std::ranges::any_of(recording_.traced.rows(), lasts) && !blind &&
         std::ranges::none_of(recording_.processes.rows(), untraced);
}

void Analyst::examine_device(DeviceId device) {
  DeviceReport& report = diagnosis_.devices.emplace_back(DeviceReport{.device = device});
  report.steady_samples = report.samples = summarize_samples(recording_, samples_, device);
  report.links = summarize_links(recording_, samples_, calls_, device);
  if (!surroundings_.goes_on)  // The last stretch has the faults of all.
    std::ranges::move(fault_sentences(recording_, device), std::back_inserter(diagnosis_.notices));
  tenants_[device] = find_tenants(recording_, samples_, device);
  if (std::ranges::find(recording_.operations, device, &Operation::device) != recording_.operations.end()) {
    examine_trace(report);
  } else if (would_be_traced()) {
    report.trace.emplace();
  }
  if (!report.trace && !recording_.host_samples.empty()) {
    IdleLines idle;
    idle.add(recording_);
    report.idle_ns_by_line = idle.lines(recording_, device);
  }
  add_limit_and_remarks(recording_, report);
  for (const auto cause : causes::kFromSamples) {
    if (auto verdict = cause({recording_, samples_, host_, report, tenants_[device]}))
      verdicts_.push_back(std::move(*verdict));
  }
}

void Analyst::examine_trace(DeviceReport& report) {
  const Timeline timeline(recording_, calls_, report.device);
  const Phases phases = find_phases(timeline, surroundings_.running.contains(report.device), surroundings_.goes_on);
  const Tenants tenants = find_tenants(recording_, samples_, report.device, phases.steady);
  const Pauses pauses(timeline, phases, host_);
  const Dependencies dependencies(timeline, pauses);
  Idle idle = attribute_idle(timeline, phases, host_, pauses, dependencies, tenants.others > 0);
  const LaunchLines lines(timeline, host_);

  TraceSummary& trace = report.trace.emplace();
  add_totals(timeline, trace);
  trace.traced = timeline.traced;
  trace.busy = timeline.busy;
  trace.steady = phases.steady;
  trace.steady_ns = timeline.traced.overlap(phases.steady);
  trace.steady_busy_ns = timeline.busy.overlap(phases.steady);
  trace.steady_holes_ns = timeline.holes.overlap(phases.steady);
  trace.idle = std::move(idle.pieces);
  for (const IdlePiece& piece : trace.idle) {
    trace.idle_ns[piece.cause] += piece.end - piece.start;
    if (const Nanos steady = phases.steady.overlap(when(piece)); steady > 0)
      trace.steady_idle_ns[piece.cause] += steady;
  }
  add_gaps_and_steps(timeline, phases, host_, trace);
  for (const auto& [line, time] : lines.gpu_time([](Index) { return true; }).ranked())
    trace.gpu_ns_by_line.push_back({line, time});

  // A sample describes the time before it, so the first ones in the steady part still show start-up.
  constexpr Nanos kSampleLag = 200 * kMillisecond;
  report.steady_samples =
      summarize_samples(recording_, samples_, report.device, {phases.steady.start + kSampleLag, phases.steady.end});
  for (const Work& item : timeline.work) steady_.try_emplace(item->process, phases.steady);

  const Replay replay(timeline, pauses, dependencies, phases.steady);
  std::vector<Finding> found;
  const causes::Evidence evidence{recording_, host_,  timeline,    pauses, dependencies,
                                  idle,       replay, lines,       trace,  report.steady_samples,
                                  tenants,    found,  report.links};
  const bool as_recorded = !recording_.fact(kTracingRemoved);
  if (const auto untraced =
          as_recorded ? untrace_graphs(timeline, pauses, dependencies, phases.steady) : std::nullopt) {
    found = judge_untraced(*untraced, report);
  } else {
    for (const auto cause : causes::kFromTrace) {
      if (auto verdict = cause(evidence)) found.push_back(std::move(*verdict));
    }
  }
  if (as_recorded) add_stalls(timeline, host_, trace, found);
  verdicts_.insert(verdicts_.end(), found.begin(), found.end());
  if (recording_.fact("trace")) trace.tracer_ns = tracer_time(timeline, replay, trace);

  if (evidence.idle_share(Cause::unknown) >= limits::kFinding) report.remarks.push_back(why_unknown(timeline, trace));
}

// The findings, the shares and the step's time become the untraced program's. The timeline stays as it was recorded.
std::vector<Finding> Analyst::judge_untraced(const UntracedGraphs& untraced, DeviceReport& report) const {
  Analyst analyst(untraced.recording, surroundings_);
  DeviceReport judged{.device = report.device, .links = report.links};
  analyst.examine_trace(judged);
  if (!report.trace || !judged.trace) return {};
  TraceSummary& trace = *report.trace;
  trace.graph_tracing_ns = std::max<Nanos>(trace.steady_ns - judged.trace->steady_ns, 0);
  trace.steady_ns = judged.trace->steady_ns;
  trace.steady_busy_ns = judged.trace->steady_busy_ns;
  trace.steady_idle_ns = judged.trace->steady_idle_ns;
  if (trace.steps && judged.trace->steps) trace.steps->median_ns = judged.trace->steps->median_ns;
  if (untraced.estimated && ratio(trace.graph_tracing_ns, trace.steady_ns) >= limits::kFinding) {
    report.remarks.emplace_back(
        "Tracing slowed the CUDA graphs, and none was launched untraced, so their own time is an estimate.");
  }
  for (Finding& finding : analyst.verdicts_) {
    if (finding.example)
      finding.example = {untraced.to_recorded(finding.example->start), untraced.to_recorded(finding.example->end)};
  }
  return std::move(analyst.verdicts_);
}

void Analyst::examine_processes() {
  if (recording_.fact("watch") == "machine") diagnosis_.unmatched = unmatched_processes(recording_);
  for (const ProcessId id : recording_.processes.ids()) {
    if (recording_.processes[id].opened_gpu || steady_.contains(id)) diagnosis_.processes.push_back({id});
  }
  if (diagnosis_.processes.empty() && !recording_.processes.empty())
    diagnosis_.processes.push_back({recording_.processes.ids().front()});
  for (ProcessReport& report : diagnosis_.processes) {
    const auto steady = steady_.find(report.process);
    add_memory(recording_, calls_, host_, tenants_, steady != steady_.end() ? steady->second : Interval{}, report);
    add_cpu_use(recording_, host_, steady != steady_.end() ? steady->second : recording_.extent(), report);
  }
}

void Analyst::gather_remarks() {
  for (const Loss& loss : recording_.losses) {
    Reading& total = diagnosis_.losses.try_emplace(recording_.text(loss.name), 0).first->second;
    total = *total + *loss.count;  // One unknown count makes the sum unknown.
  }
  std::set<StringId> said;
  for (const Notice& notice : recording_.notices) {
    if (said.insert(notice.text).second) diagnosis_.notices.push_back(recording_.text(notice.text));
  }
  Nanos traced_until = -kForever;
  for (const Traced& traced : recording_.traced.rows()) traced_until = std::max(traced_until, traced.end);
  const auto launch = std::ranges::find_if(recording_.calls, [&](const Call& call) {
    return call.kind == CallKind::launch && call.result == 0 && call.end <= traced_until;
  });
  const auto cupti = launch != recording_.calls.end() ? recording_.fact("cupti.path", launch->process) : std::nullopt;
  if (cupti && recording_.operations.empty() && recording_.selection.empty()) {
    diagnosis_.notices.push_back(
        fmt::format("Kernels were launched, but {} (version {}) timed none. It may be too old for this GPU.", *cupti,
                    recording_.fact("cupti.version", launch->process).value_or("unknown")));
  }
}

Diagnosis Analyst::run() {
  std::vector<DeviceId> devices = recording_.devices.ids();
  std::ranges::stable_sort(
      devices, {}, [&](DeviceId id) { return std::pair(recording_.devices[id].host, recording_.devices[id].index); });
  for (const DeviceId device : devices) examine_device(device);
  if (auto verdict = causes::gpu_unused(recording_, host_)) verdicts_ = {std::move(*verdict)};
  examine_processes();
  gather_remarks();
  rank(std::move(verdicts_), diagnosis_);
  return std::move(diagnosis_);
}

}  // namespace

double TraceSummary::idle_share(Cause cause) const {
  const auto found = steady_idle_ns.find(cause);
  return found != steady_idle_ns.end() ? ratio(found->second, steady_ns) : 0;
}

void rank(std::vector<Finding> verdicts, Diagnosis& diagnosis) {
  for (Finding& verdict : verdicts) {
    const bool stands_alone = verdict.cause == Cause::gpu_unused || verdict.cause == Cause::underused ||
                              verdict.cause == Cause::throttle || verdict.cause == Cause::stalled;
    if (!verdict.expected && (verdict.saving ? *verdict.saving >= limits::kFinding : stands_alone)) {
      diagnosis.findings.push_back(std::move(verdict));
    } else if (verdict.saving.value_or(limits::kNote) >= limits::kNote) {
      diagnosis.notes.push_back(std::move(verdict));
    }
  }
  const auto saving = [](const Finding& finding) { return finding.saving.value_or(0); };
  std::ranges::stable_sort(diagnosis.findings, std::greater<>(), saving);
  std::ranges::stable_sort(diagnosis.notes, std::greater<>(), saving);
}

Diagnosis diagnose(const Recording& recording, const Surroundings& surroundings) {
  return Analyst(recording, surroundings).run();
}
Diagnosis diagnose(const Recording& recording) {
  Diagnosis diagnosis = diagnose(recording, {});
  job::add_findings(recording, diagnosis);
  return diagnosis;
}

}  // namespace gpuwhy
