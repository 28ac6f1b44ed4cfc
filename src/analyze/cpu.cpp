#include "analyze/cpu.hpp"

#include <fmt/core.h>

#include "analyze/thresholds.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace gpuwhy {
namespace {

Reading cores_used(const Used& used) { return used.measured > 0 ? Reading(used.cpu / used.measured) : Reading(); }

/// The time that a thread spent running inside calls that only wait: syncs, and launches into a full queue.
double spinning_share(const Recording& recording, const Host& host, Host::Thread thread, Interval time) {
  Nanos waiting = 0;
  Tally<bool> running;
  for (const Call& call : recording.calls) {
    if (Host::Thread(call.process, call.thread) != thread || time.overlap(when(call)) == 0) continue;
    const bool syncs =
        call.kind == CallKind::sync_device || call.kind == CallKind::sync_stream || call.kind == CallKind::sync_event;
    const bool held_up =
        (call.kind == CallKind::launch || call.kind == CallKind::memset) && call.duration() >= limits::kHeldUp;
    if (!syncs && !held_up) continue;
    waiting += time.overlap(when(call));
    for (const Activity& activity : host.during(thread, when(call)))
      running.add(activity.state == ThreadState::running);
  }
  Nanos traced = 0;
  for (const Traced& window : recording.traced.rows())
    traced += window.process == thread.first ? time.overlap(when(window)) : 0;
  return std::min(ratio(waiting, traced > 0 ? traced : time.length()), 1.0) * running.share(true);
}

}  // namespace

Reading cores_allowed(const Process& process) {
  if (!process.cpu_quota) return process.cpus_allowed;
  return std::min(*process.cpu_quota, process.cpus_allowed.value_or(*process.cpu_quota));
}

void add_cpu_use(const Recording& recording, const Host& host, Interval time, ProcessReport& report) {
  const Process& process = recording.processes[report.process];
  report.cpu_cores_allowed = cores_allowed(process);
  report.cpu_cores = cores_used(host.used({report.process, 0}, time));

  // Autograd's thread makes most of the calls, but whichever thread uses more of a core is the one that people see.
  std::map<ThreadId, size_t> calls;
  for (const Call& call : recording.calls) {
    if (call.process == report.process && time.overlap(when(call)) > 0) ++calls[call.thread];
  }
  for (const auto& [thread, count] : calls) {
    const Reading used = cores_used(host.used({report.process, thread}, time));
    if (!used || *used <= report.feeding_thread_cpu.value_or(-1)) continue;
    report.feeding_thread_cpu = std::min(*used, 1.0);
    report.spinning = spinning_share(recording, host, {report.process, thread}, time);
  }

  if (report.spinning.value_or(0) >= 0.25) {
    report.host_remarks.push_back(
        fmt::format("For {} of the time that thread only spins, as CUDA does while it waits for the GPU: the CPU is "
                    "not the bottleneck then.",
                    format_share(*report.spinning)));
  }
  if (contains(lower_case(recording.fact("kernel").value_or("")), "microsoft")) {
    report.host_remarks.emplace_back(
        "WSL has no GPU share to raise: a program can use the whole card. What it adds is a slower launch, a limit on "
        "pinned memory, slow files under /mnt, and the CPUs and memory that .wslconfig allows.");
  }
}

}  // namespace gpuwhy
