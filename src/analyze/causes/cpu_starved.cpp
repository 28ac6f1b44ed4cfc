#include <fmt/core.h>

#include "analyze/causes/causes.hpp"
#include "analyze/cpu.hpp"
#include "base/units.hpp"

namespace gpuwhy::causes {

Verdict cpu_starved(const Evidence& evidence) {
  auto time = evidence.host_time(Cause::cpu_starved);
  if (!time) return std::nullopt;
  Finding& finding = time->finding;
  finding.saving = evidence.replay.saving(
      {.pause = evidence.without(Cause::cpu_starved), .cost = [&](Index call, Nanos cost) {
         return cost - starved_in_call(evidence.timeline, evidence.host, evidence.dependencies, call);
       }});

  Tally<Host::Thread> threads;
  for (const HostCall& call : evidence.timeline.calls) threads.add(thread_of(call));
  const Host::Thread thread = time->habit.empty() ? threads.top() : time->thread;
  const Process& process = evidence.recording.processes[thread.first];
  const Used own = evidence.host.used({thread.first, 0}, evidence.trace.steady);
  const double allowed = cores_allowed(process).value_or(0);
  const bool by_quota = process.cpu_quota && *process.cpu_quota <= allowed;
  finding.headline = "The thread that feeds the GPU cannot get a CPU.";
  finding.evidence = fmt::format("It is ready to run and kept waiting {} of the time. The process uses {:.1f} cores",
                                 format_share(evidence.host.used(thread, evidence.trace.steady).starvation()),
                                 ratio(own.cpu, own.measured));
  if (allowed > 0)
    finding.evidence +=
        fmt::format(", and {} it {:.3g}", by_quota ? "its container's quota allows" : "its affinity allows", allowed);
  finding.evidence += ".";
  finding.advice = by_quota ? "Raise the container's CPU limit, or run fewer workers and threads (OMP_NUM_THREADS)."
                            : "Run fewer workers and threads (OMP_NUM_THREADS), or give the job CPUs of its own.";
  return finding;
}

}  // namespace gpuwhy::causes
