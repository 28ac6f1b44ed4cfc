#include "analyze/causes/blame.hpp"

namespace gpuwhy::causes {
namespace {

class Underused final : public Detector {
  std::optional<Finding> conclude(const Accounts& accounts) const override {
    const Recording& recording = accounts.recording;
    const DeviceReport& report = accounts.report;
    // A log of a whole machine concerns every GPU. A run concerns those that it used, and only while it did.
    const bool only_choice =
        recording.devices.size() == 1 && std::ranges::any_of(recording.processes.rows(), &Process::opened_gpu);
    const bool throughout = recording.processes.empty() || (report.tenants.own.empty() && only_choice);
    const SampleSummary& samples = throughout ? report.samples : report.held_samples;
    if (report.trace || samples.count < limits::kFewestSamples ||
        !(*samples.utilization_pct.mean < limits::kUnderusedPct))
      return std::nullopt;

    const bool trace_failed = recording.has_lost(LossKind::untraced_processes) ||
                              (accounts.census.has_stacks && recording.fact(FactKey::trace) != "off");
    const ProcessId process = report.tenants.own.empty() ? ProcessId{1} : report.tenants.own.rbegin()->second;
    Finding finding = accounts.finding(
        Statement("underused").number("utilization_pct", samples.utilization_pct.mean).count("samples", samples.count),
        recording.fact(FactKey::launched, process) ? Remedy("capture-longer")
        : trace_failed                             ? Remedy("repair-tracing")
                                                   : with_way_to_trace(Remedy("record-with-tracing"), recording));
    if (!report.tenants.own.empty()) finding.process = process;
    const std::vector<LineTotal>& lines = report.idle_ns_by_line;
    if (!lines.empty() && ratio(lines.front().value, samples.sampled_ns) >= limits::kFinding)
      finding.where = place_of(recording, lines.front().where);
    return finding;
  }
};

}  // namespace

std::unique_ptr<Detector> underused() { return std::make_unique<Underused>(); }

}  // namespace gpuwhy::causes
