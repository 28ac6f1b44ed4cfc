#include "analyze/gpu_analysis.hpp"

#include "analyze/account/limit.hpp"
#include "model/sample_gaps.hpp"

namespace gpuwhy {
namespace {

/// From the driver's first listing of one of the program's processes to its last.
Interval time_held(const Segment& segment, DeviceId device, const TenantAccount& account) {
  Interval time{kForever, -kForever};
  const Tenants tenants = account.tenants(segment.recording);
  for (const auto& [pid, process] : tenants.own) time.start = std::min(time.start, account.listed().at(pid).first);
  for (const ProcessSample* sample : segment.process_samples[device]) {
    if (tenants.own.contains(sample->driver_pid)) time.end = sample->time + 1;
  }
  return time;
}

}  // namespace

void GpuAnalysis::add_samples(const Segment& segment, const GpuGraph* graph) {
  Interval steady;
  if (graph != nullptr && !traced_) traced_ = std::make_unique<Traced>(segment, device());
  if (graph != nullptr && graph->phases.steady.length() > 0) {
    const Interval own = graph->phases.steady;
    if (!steady_start_)
      sparkline_.emplace(
          Interval{own.start, segment.is_last() && graph->timeline.untraced.empty() ? own.end : segment.extent.end});
    steady_start_ = steady_start_.value_or(own.start);
    steady = {*steady_start_, segment.is_last() ? own.end : kForever};
    sparkline_->add(graph->timeline, own);
  }
  if (!sparkline_) sparkline_.emplace(segment.extent);
  tenants_.add(segment, steady);
  if (device() == segment.outlines->main_gpu ||
      (segment.outlines->gpus.empty() && !tenants_.tenants(segment.recording).own.empty()))
    phase_samples_.add(segment, device());
  links_.add(segment, graph != nullptr ? &graph->timeline : nullptr);

  const Interval held = graph == nullptr ? time_held(segment, device(), tenants_) : Interval{};
  if (!traced_ && !segment.recording.host_samples.empty()) judge_by_samples(segment, held);
  std::vector<Nanos> times;
  for (const Sample* sample : segment.samples[device()]) times.push_back(sample->time);
  const IntervalSet gaps = sample_gaps(times);
  for (const Sample* sample : segment.samples[device()]) {
    if (!segment.own.contains(sample->time)) continue;
    const bool follows = !gaps.contains(sample->time - 1);
    samples_.add(*sample, follows);
    sparkline_->add(*sample);
    if (held.contains(sample->time)) held_samples_.add(*sample, follows);
    // A sample describes the time before it, so the first ones in the steady part still show start-up.
    if (Interval{steady.start + limits::kUtilizationLag, steady.end}.contains(sample->time))
      traced_->steady_samples.add(*sample, follows);
  }
  for (const DeviceEvent& event : segment.owned(segment.recording.device_events)) {
    if (event.device == device()) report_.events.push_back(event);
  }
}

void GpuAnalysis::judge_by_samples(const Segment& segment, Interval held) {
  const Recording& recording = segment.recording;
  std::set<ProcessId> processes;
  for (const auto& [pid, process] : tenants_.tenants(recording).own) processes.insert(process);
  // Where the driver lists none of them, they can only be on the one GPU that there is.
  const bool only_choice = processes.empty() && recording.devices.size() == 1;
  for (const ProcessId id : recording.processes.ids()) {
    if (only_choice && recording.processes[id].opened_gpu) processes.insert(id);
  }
  if (processes.empty()) return;
  if (const auto sampled = sample_idle(segment, device(), processes, only_choice ? kAllTime : held))
    by_samples_.add(*sampled);
}

void GpuAnalysis::update_report(const Recording& recording) {
  report_.steady_samples = (traced_ ? traced_->steady_samples : samples_).summary(recording);
  report_.links = links_.report(recording.devices[device()]);
  report_.tenants = tenants_.tenants(recording);
}

std::unique_ptr<Explained> GpuAnalysis::add_work(const GpuGraph& graph, bool keep_timeline) {
  update_report(graph.timeline.recording);
  const bool shared = report_.tenants.others > 0;
  auto recorded = std::make_unique<Explained>(graph, shared, traced_->book);
  std::optional<Explained> untraced;
  if (graph.untraced) untraced.emplace(*graph.untraced->graph, shared, traced_->book);
  const Explained& judged = untraced ? *untraced : *recorded;
  traced_->account.add(*recorded, judged, keep_timeline, report_.trace ? *report_.trace : report_.trace.emplace());
  traced_->busy.add(*recorded);
  const causes::Evidence evidence(judged, report_, judged.idle);
  for (const auto& [cause, detector] : traced_->detectors) detector->add(evidence);
  traced_->by_phase.add(judged, report_);
  return recorded;
}

DeviceReport GpuAnalysis::finish(const Recording& recording, const Census& census) {
  update_report(recording);
  report_.samples = samples_.summary(recording);
  report_.held_samples = held_samples_.summary(recording);
  // Another tool's log has only rates.
  if (const Reading sent = links_.nvlinks().tx_bytes()) report_.samples.nvlink_tx_bytes = sent;
  if (const Reading received = links_.nvlinks().rx_bytes()) report_.samples.nvlink_rx_bytes = received;
  if (traced_) {
    traced_->account.finish(recording, phase_samples_, *report_.trace);
    report_.busy = traced_->busy.finish(recording, *traced_->stacks, traced_->book.peaks(), traced_->account.phases(),
                                        *report_.trace);
  }
  if (!traced_ && census.would_be_traced(recording)) report_.trace.emplace();
  if (report_.trace) add_limit_and_remarks(recording, census, report_);
  const bool fully_traced = report_.trace && report_.trace->steady_ns > 0 && report_.trace->untraced_ns == 0;
  report_.sparkline = sparkline_->shares(fully_traced, report_.samples.count);
  return std::move(report_);
}

void GpuAnalysis::describe(const Outline& outline, std::vector<Phase>& phases) const {
  if (traced_) traced_->account.phases().describe(phases);
  phase_samples_.add_untraced(outline, phases);
}

std::vector<Finding> GpuAnalysis::conclude(const causes::Accounts& accounts) const {
  if (!traced_) {
    std::vector<Finding> findings = causes::conclude(causes::detectors_of(causes::Scope::gpu), accounts);
    if (!accounts.report.trace) by_samples_.conclude(accounts, findings);
    return findings;
  }
  std::vector<Finding> findings = causes::conclude(traced_->detectors, accounts);
  const PhaseAccount& phases = traced_->account.phases();
  traced_->by_phase.conclude(accounts, phases, findings);
  traced_->account.stalls().add_findings(accounts.recording, accounts.report, findings);
  causes::place_in_phases(phases, findings);
  return findings;
}

}  // namespace gpuwhy
