#include "analyze/account/processes.hpp"

namespace gpuwhy {

void ProcessAccounts::add(const Segment& segment, std::span<const GpuGraph* const> graphs) {
  const Recording& recording = segment.recording;
  for (const ProcessId id : recording.processes.ids()) {
    if (recording.processes[id].opened_gpu || id == ProcessId{1}) account_of(id);
  }
  std::map<ProcessId, Interval> steady;
  for (const GpuGraph* graph : graphs) {
    for (const ProcessId id : graph->timeline.processes) {
      Account& account = account_of(id);
      if (account.device == DeviceId::none) account.device = graph->timeline.device;
      const Interval time = graph->phases.steady;
      if (account.device != graph->timeline.device || time.length() == 0) continue;
      if (account.steady.length() == 0) account.cpu = {};  // Until now, it has counted start-up.
      account.steady = {account.steady.length() > 0 ? account.steady.start : time.start, time.end};
      steady[id] = time;
    }
  }

  std::map<ProcessId, std::vector<const Allocation*>> allocations;
  std::map<ProcessId, std::vector<const Call*>> failures;
  for (const Allocation& row : segment.owned(recording.allocations)) {
    if (Ledger::counts(row)) allocations[row.process].push_back(&row);
  }
  for (const auto& [id, rows] : allocations) account_of(id);
  for (const Call& call : segment.owned(recording.calls)) {
    if (call.result != 0 && ran_out_of_memory(call)) failures[call.process].push_back(&call);
  }
  const Interval all{std::max(segment.own.start, segment.extent.start), std::min(segment.own.end, segment.extent.end)};
  for (auto& [id, account] : accounts_) {
    account.memory.add(segment, allocations[id], failures[id], account.steady);
    account.cpu.add(segment, id, account.steady.length() > 0 ? steady[id] : all);
  }
}

std::vector<ProcessReport> ProcessAccounts::report(const Recording& recording, Nanos origin) {
  std::vector<ProcessReport> reports;
  for (const auto& [id, account] : accounts_) {
    if (recording.processes[id].opened_gpu || account.device != DeviceId::none) reports.push_back({id});
  }
  if (reports.empty() && !recording.processes.empty()) reports.push_back({recording.processes.ids().front()});
  for (ProcessReport& report : reports) {
    Account& account = account_of(report.process);
    account.memory.report(recording, origin, account.steady, report);
    account.cpu.report(recording, report);
  }
  return reports;
}

}  // namespace gpuwhy
