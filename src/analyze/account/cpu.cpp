#include "analyze/account/cpu.hpp"

#include "analyze/thresholds.hpp"
#include "base/text.hpp"
#include "model/call_kinds.hpp"

namespace gpuwhy {

Reading cores_allowed(const Process& process) {
  if (!process.cpu_quota) return process.cpus_allowed;
  return std::min(*process.cpu_quota, process.cpus_allowed.value_or(*process.cpu_quota));
}

void CpuAccount::add(const Segment& segment, ProcessId process, Interval time) {
  if (time.length() <= 0) return;
  length_ += time.length();
  process_.merge(segment.host.used({process, 0}, time));
  for (const Traced& window : segment.recording.traced.rows())
    traced_ += window.process == process ? time.overlap(when(window)) : 0;

  auto caller = callers_.end();
  for (const Call& call : segment.recording.calls) {
    if (call.process != process || time.overlap(when(call)) == 0) continue;
    if (caller == callers_.end() || caller->first != call.thread) caller = callers_.try_emplace(call.thread).first;
    const bool held_up =
        (call.kind == CallKind::launch || call.kind == CallKind::memset) && call.duration() >= limits::kHeldUp;
    if (!is_synchronize(call.kind) && !held_up) continue;
    caller->second.waiting += time.overlap(when(call));
    for (const Activity& activity : segment.host.during({process, call.thread}, when(call)))
      caller->second.running.add(activity.state == ThreadState::running);
  }
  for (auto& [thread, each] : callers_) each.used.merge(segment.host.used({process, thread}, time));
}

void CpuAccount::report(const Recording& recording, ProcessReport& report) const {
  constexpr double kNotableSpinning = 0.25;
  report.cpu_cores_allowed = cores_allowed(recording.processes[report.process]);
  report.cpu_cores = process_.cores();
  // Autograd's thread makes most of the calls, but whichever thread uses more of a core is the one that people see.
  for (const auto& [thread, caller] : callers_) {
    if (!(*caller.used.cores() > report.feeding_thread_cpu.value_or(-1))) continue;
    report.feeding_thread_cpu = std::min(*caller.used.cores(), 1.0);
    report.spinning =
        std::min(ratio(caller.waiting, traced_ > 0 ? traced_ : length_), 1.0) * caller.running.share(true);
  }
  if (*report.spinning >= kNotableSpinning)
    report.host_remarks.push_back(Statement("cpu.spinning").share("share", report.spinning));
  if (contains(lower_case(recording.fact(FactKey::kernel).value_or("")), "microsoft"))
    report.host_remarks.emplace_back("cpu.wsl");
}

}  // namespace gpuwhy
