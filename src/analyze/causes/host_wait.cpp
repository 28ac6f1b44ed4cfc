#include "analyze/causes/blame.hpp"
#include "model/names.hpp"

namespace gpuwhy::causes {
namespace {

const char* remedy_for_waiting(ThreadState state) {
  switch (state) {
    case ThreadState::gil: return "release-gil";
    case ThreadState::file_write: return "write-in-background";
    case ThreadState::file_read: return "read-ahead";
    case ThreadState::network: return "request-ahead";
    case ThreadState::sleeping: return "remove-sleep";
    default: return "queue-before-waiting";
  }
}

class HostWait final : public Detector {
  void add(const Evidence& evidence) override {
    if (blame_.add(evidence)) add_holder(evidence.host, evidence.phases.steady);
  }

  bool add_sampled(const SampledIdle& sampled) override {
    if (!blame_.add(sampled)) return false;
    add_holder(sampled.segment.host, sampled.time);
    return true;
  }

  void add_holder(const Host& host, Interval time) {
    if (blame_.gil_holders.empty()) return;
    const ThreadId holder = blame_.gil_holders.top();
    for (const Activity& activity : host.during({blame_.processes.top(), holder}, time)) {
      if (activity.state == ThreadState::running) holder_lines_[holder].add(host.stacks(), activity.stack);
    }
  }

  std::optional<Finding> conclude(const Accounts& accounts) const override {
    if (!blame_.matters(accounts)) return std::nullopt;
    const ThreadState state = blame_.states.top();
    Statement evidence = blame_.describe(accounts, "host-wait").text("state", name_of(state));
    if (state == ThreadState::gil && !blame_.gil_holders.empty()) {
      evidence.number("holder", blame_.gil_holders.top());
      if (const auto lines = holder_lines_.find(blame_.gil_holders.top()); lines != holder_lines_.end())
        evidence.text("holder_line", describe(accounts.recording, lines->second.top()));
    }
    return accounts.finding(blame_, evidence, Remedy(remedy_for_waiting(state)));
  }

  PauseBlame blame_{Cause::host_wait};
  std::map<ThreadId, LineTally> holder_lines_;
};

}  // namespace

std::unique_ptr<Detector> host_wait() { return std::make_unique<HostWait>(); }

}  // namespace gpuwhy::causes
