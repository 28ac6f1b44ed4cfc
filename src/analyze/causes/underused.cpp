#include <fmt/core.h>

#include "analyze/causes/causes.hpp"
#include "base/units.hpp"

namespace gpuwhy::causes {

Verdict underused(const SampleEvidence& evidence) {
  const Recording& recording = evidence.recording;
  if (evidence.report.trace) return std::nullopt;

  // A log of a whole machine concerns every GPU. A run concerns those that it used, and only while it did.
  Interval time{-kForever, kForever};
  ProcessId process{};
  if (!recording.processes.empty()) {
    time = {kForever, -kForever};
    for (const ProcessSample& sample : recording.process_samples) {
      const auto own = evidence.tenants.own.find(sample.driver_pid);
      if (sample.device != evidence.report.device || own == evidence.tenants.own.end()) continue;
      time = {std::min(time.start, sample.time), sample.time + 1};
      process = own->second;
    }
    const bool opened = std::ranges::any_of(recording.processes.rows(), &Process::opened_gpu);
    if (process == ProcessId::none && opened && recording.devices.size() == 1) time = {-kForever, kForever};
  }
  const SampleSummary samples = time.start == -kForever
                                    ? evidence.report.samples
                                    : summarize_samples(recording, evidence.index, evidence.report.device, time);
  if (samples.count < limits::kFewestSamples || samples.utilization_pct.mean.value_or(100) >= limits::kUnderusedPct)
    return std::nullopt;

  const bool has_lines = std::ranges::any_of(recording.host_samples,
                                             [](const HostSample& sample) { return sample.stack != StackId::none; });
  const std::vector<LineTotal>& lines = evidence.report.idle_ns_by_line;
  const bool line_matters = !lines.empty() && ratio(lines.front().value, samples.sampled_ns) >= limits::kFinding;
  return Finding{
      .cause = Cause::underused,
      .device = evidence.report.device,
      .process = process,
      .where = line_matters ? lines.front().where : FrameId::none,
      .headline = "The GPU is mostly idle.",
      .evidence = fmt::format("Its mean utilization is {:.0f}% over {} samples, and there is no trace to say why.",
                              *samples.utilization_pct.mean, format_count(samples.count)),
      .advice = has_lines && recording.fact("trace") != "off"
                    ? "Mend what stopped the trace, and record again."
                    : "Record the program with tracing on: gpuwhy run -- COMMAND."};
}

}  // namespace gpuwhy::causes
