#include "analyze/causes/detector.hpp"

#include "analyze/causes/libraries.hpp"

namespace gpuwhy::causes {

#define CAUSE(id, name, detector, ...) DETECTOR_##detector(id)
#define DETECTOR_NONE(id)
#define DETECTOR_JOB(id)
#define DETECTOR_PHASE(id) std::unique_ptr<Detector> id();
#define DETECTOR_GPU(id) std::unique_ptr<Detector> id();
#define DETECTOR_PROGRAM(id) std::unique_ptr<Detector> id();
#include "analyze/causes/causes.def"
#undef DETECTOR_PHASE
#undef DETECTOR_GPU
#undef DETECTOR_PROGRAM

Detectors detectors_of(Scope scope) {
  Detectors all;
#define DETECTOR_PHASE(id) \
  if (scope == Scope::phase) all.emplace_back(Cause::id, id());
#define DETECTOR_GPU(id) \
  if (scope == Scope::gpu) all.emplace_back(Cause::id, id());
#define DETECTOR_PROGRAM(id) \
  if (scope == Scope::program) all.emplace_back(Cause::id, id());
#include "analyze/causes/causes.def"
#undef CAUSE
  return all;
}

Statement with_way_to_trace(Statement statement, const Recording& recording) {
  if (recording.fact(FactKey::trace) != "off" || recording.has_lost(LossKind::untraced_processes)) return statement;
  const bool was_running =
      recording.fact(FactKey::began) || recording.fact(FactKey::watch).value_or("machine") != "machine";
  if (!was_running || recording.processes.empty()) return statement.flag("switched_off", true);
  return statement.text("pid", std::to_string(recording.processes.rows().front().pid));
}

std::vector<Finding> conclude(const Detectors& detectors, const Accounts& accounts) {
  std::vector<Finding> findings;
  for (const auto& [cause, detector] : detectors) {
    if (auto finding = detector->conclude(accounts)) findings.emplace_back(std::move(*finding)).cause = cause;
  }
  return findings;
}

Evidence::Evidence(const Explained& source, const DeviceReport& report, const Idle& own_idle, Index phase)
    : graph(source.graph),
      recording(graph.timeline.recording),
      host(graph.timeline.segment.host),
      kernels(*graph.timeline.segment.kernels),
      timeline(graph.timeline),
      phases(graph.phases),
      pauses(graph.pauses),
      dependencies(graph.dependencies),
      replay(graph.replay),
      idle(own_idle),
      lines(source.lines),
      tasks(source.tasks),
      so_far(report),
      steady_ns(timeline.traced.overlap(phases.steady)),
      startup_ns(source.idle.steady(Cause::startup)),
      phase_(phase) {}

Fix::Shorten Evidence::without_pauses(Cause cause) const {
  return [this, cause](Index call, Nanos pause) {
    const Nanos time = pauses.time_before(call, cause);
    if (time == 0 || phases.outline.phases.size() == 1) return pause - time;
    for (const HostPiece& piece : pauses.pieces_before(call)) {
      if (piece.cause == cause && concerns(phases.at(piece.time.start + (piece.time.length() / 2))))
        pause -= piece.time.length();
    }
    return pause;
  };
}

Interval Evidence::as_recorded(Interval time) const {
  return {timeline.segment.as_recorded(time.start), timeline.segment.as_recorded(time.end)};
}

StackId Evidence::origin_of(Index work) const {
  const Index call = timeline.work[work].call;
  const StackId site = call != kNoIndex ? host.site_of(*timeline.calls[call].call) : StackId::none;
  // A copy has no name and no grid, so the operator that it was matched with is less sure than its own call.
  if (operation(work).crosses_link() && recording.frames[host.stacks().where(site)].user) return site;
  const OperatorFacts* op = tasks[work].op;
  const bool tells = op != nullptr && host.stacks().where(recording.operators[op->origin].stack) != FrameId::none;
  return tells ? recording.operators[op->origin].stack : site;
}

const TraceSummary& Accounts::trace() const {
  static const TraceSummary none;
  return of_phase != nullptr ? *of_phase : report.trace ? *report.trace : none;
}

Finding Accounts::finding(const Blame& blame, Statement evidence, Remedy remedy) const {
  Finding finding{.saving = ratio(blame.saved, trace().replayed_ns),
                  .where = place_of(recording, blame.lines.top()),
                  .evidence = {std::move(evidence)},
                  .remedy = std::move(remedy),
                  .device = report.device,
                  .process = blame.processes.empty() ? trace().main_process : blame.processes.top()};
  // A module says more than the framework's function that runs it.
  const bool has_module = finding.evidence.front().find("module") != nullptr;
  if (auto inside = has_module ? std::nullopt : library_functions(recording, blame.lines))
    finding.evidence.push_back(std::move(*inside));
  if (blame.instances.count() > 0) finding.example = blame.instances.weighted_median().example;
  if (const auto framework = recording.fact(FactKey::framework, trace().main_process))
    finding.remedy.text("framework", *framework);
  return finding;
}

Finding Accounts::finding(Statement evidence, Remedy remedy) const {
  Finding unmeasured = finding({}, std::move(evidence), std::move(remedy));
  unmeasured.saving.reset();
  return unmeasured;
}

Remedy Accounts::with_batch_room(Remedy remedy) const {
  const auto process = std::ranges::find(diagnosis.processes, trace().main_process, &ProcessReport::process);
  if (process == diagnosis.processes.end()) return remedy;
  const MemoryReport& memory = process->memory;
  add_batch_room(remedy, memory.exhaustion ? 1 : memory.live ? *memory.live->batch_factor : *Reading());
  return remedy;
}

Statement Accounts::how_often(Statement statement, size_t count) const {
  const double each = ratio(count, trace().steady_steps);
  return statement.count("count", count).count("per_step", known_when(each >= 0.9, std::round(each)));
}

}  // namespace gpuwhy::causes
