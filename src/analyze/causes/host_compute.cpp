#include "analyze/causes/blame.hpp"

namespace gpuwhy::causes {
namespace {

class HostCompute final : public Detector {
  void add(const Evidence& evidence) override { blame_.add(evidence); }

  std::optional<Finding> conclude(const Accounts& accounts) const override {
    if (!blame_.matters(accounts)) return std::nullopt;
    if (blame_.states.top() == ThreadState::collecting_garbage)
      return accounts.finding(blame_, blame_.describe(accounts, "host-compute.garbage"), Remedy("freeze-gc"));
    const bool python = accounts.recording.frames[blame_.lines.top()].language == Language::python;
    return accounts.finding(blame_, blame_.describe(accounts, "host-compute"),
                            Remedy("speed-up-host-code").flag("python", python));
  }

  PauseBlame blame_{Cause::host_compute};
};

}  // namespace

std::unique_ptr<Detector> host_compute() { return std::make_unique<HostCompute>(); }

}  // namespace gpuwhy::causes
