#include "analyze/account/cpu.hpp"
#include "analyze/causes/blame.hpp"

namespace gpuwhy::causes {
namespace {

class CpuStarved final : public Detector {
  void add(const Evidence& evidence) override {
    const bool starved = blame_.add(evidence, [&](Index call, Nanos cost) {
      return cost - starved_in_call(evidence.timeline, evidence.dependencies, call);
    });
    if (!starved) return;
    Tally<Host::Thread> callers;
    for (const HostCall& call : evidence.timeline.calls) callers.add(thread_of(call));
    add_usage(evidence.host, (blame_.threads.empty() ? callers : blame_.threads).top(), evidence.phases.steady);
  }

  bool add_sampled(const SampledIdle& sampled) override {
    if (!blame_.add(sampled)) return false;
    add_usage(sampled.segment.host, sampled.thread, sampled.time);
    return true;
  }

  void add_usage(const Host& host, Host::Thread thread, Interval time) {
    thread_ = thread;
    thread_used_.merge(host.used(thread, time));
    process_used_.merge(host.used({thread.first, 0}, time));
  }

  std::optional<Finding> conclude(const Accounts& accounts) const override {
    if (!blame_.matters(accounts)) return std::nullopt;
    const Process& process = accounts.recording.processes[thread_.first];
    const Reading allowed = cores_allowed(process);
    const bool by_quota = *process.cpu_quota <= *allowed;
    return accounts.finding(blame_,
                            Statement("cpu-starved")
                                .share("queued", thread_used_.starvation())
                                .number("cores", process_used_.cores())
                                .number("allowed", allowed)
                                .flag("by_quota", by_quota),
                            Remedy(by_quota ? "raise-cpu-quota" : "fewer-threads"));
  }

  PauseBlame blame_{Cause::cpu_starved};
  Host::Thread thread_;
  Used thread_used_, process_used_;
};

}  // namespace

std::unique_ptr<Detector> cpu_starved() { return std::make_unique<CpuStarved>(); }

}  // namespace gpuwhy::causes
