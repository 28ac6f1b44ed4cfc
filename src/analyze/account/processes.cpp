#include "analyze/account/processes.hpp"

#include <set>
#include <utility>

namespace gpuwhy {
namespace {

// Between fork and exec a child holds its parent's device files, and has a row of its own if a scan sees it then.
std::set<ProcessId> seen_before_exec(const Recording& recording) {
  std::set<ProcessId> forks;
  std::map<std::pair<ProcessId, int32_t>, ProcessId> latest;
  for (const ProcessId id : recording.processes.ids()) {
    const Process& process = recording.processes[id];
    if (process.parent == ProcessId::none || !recording.processes[process.parent].opened_gpu) continue;
    const ProcessId earlier = std::exchange(latest[{process.parent, process.pid}], id);
    if (earlier == ProcessId::none || recording.processes[earlier].tracer_worked) continue;
    const bool pid_reused = process.start > recording.processes[earlier].end + kSecond;
    if (!pid_reused) forks.insert(earlier);
  }
  return forks;
}

}  // namespace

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
    if (call.result != 0) failures[call.process].push_back(&call);
  }
  const Interval all{std::max(segment.own.start, segment.extent.start), std::min(segment.own.end, segment.extent.end)};
  for (auto& [id, account] : accounts_) {
    account.memory.add(segment, allocations[id], failures[id], account.steady);
    account.cpu.add(segment, id, account.steady.length() > 0 ? steady[id] : all);
  }
}

std::vector<ProcessReport> ProcessAccounts::report(const Recording& recording, const StackReader& stacks) {
  std::vector<ProcessReport> reports;
  const std::set<ProcessId> forks = seen_before_exec(recording);
  for (const auto& [id, account] : accounts_) {
    const bool worked = account.device != DeviceId::none;
    if (worked || (recording.processes[id].opened_gpu && !forks.contains(id))) reports.push_back({id, worked});
  }
  if (reports.empty() && !recording.processes.empty()) reports.push_back({recording.processes.ids().front()});
  for (ProcessReport& report : reports) {
    Account& account = account_of(report.process);
    account.memory.report(recording, stacks, account.steady, report);
    account.cpu.report(recording, report);
  }
  return reports;
}

SplitProcesses split_helpers(const Recording& recording, const std::vector<ProcessReport>& reports) {
  std::set<ProcessId> users;
  for (const ProcessReport& report : reports) {
    const auto held = {report.peak_allocated_bytes, report.peak_lower_bound_bytes, report.peak_sampled_bytes};
    if (report.worked || std::max(held) > 0U) users.insert(report.process);
  }
  const auto helps = [&](ProcessId id) {
    if (users.contains(id)) return false;
    // A parent is listed before its children, unless the file is damaged.
    for (ProcessId child = id; recording.processes[child].parent < child;) {
      child = recording.processes[child].parent;
      if (users.contains(child))
        return recording.processes[child].rank == recording.processes[id].rank || recording.processes[id].rank < 0;
    }
    return false;
  };
  SplitProcesses split;
  for (const ProcessReport& report : reports) (helps(report.process) ? split.helpers : split.main).push_back(&report);
  return split;
}

}  // namespace gpuwhy
