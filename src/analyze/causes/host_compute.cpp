#include "analyze/causes/blame.hpp"
#include "analyze/causes/libraries.hpp"

namespace gpuwhy::causes {
namespace {

class HostCompute final : public Detector {
  void add(const Evidence& evidence) override { blame_.add(evidence); }
  bool add_sampled(const SampledIdle& sampled) override { return blame_.add(sampled); }

  std::optional<Finding> conclude(const Accounts& accounts) const override {
    if (!blame_.matters(accounts)) return std::nullopt;
    if (blame_.states.top() == ThreadState::collecting_garbage)
      return accounts.finding(blame_, blame_.describe(accounts, "host-compute.garbage"), Remedy("freeze-gc"));
    const bool python = accounts.recording.frames[blame_.lines.top()].language == Language::python;
    // Native code calls its libraries in its own loops too, and can move to the GPU together with them.
    const bool library = python && is_in_library(accounts.recording, blame_.lines);
    return accounts.finding(
        blame_, blame_.describe(accounts, "host-compute"),
        library ? Remedy("call-library-less") : Remedy("speed-up-host-code").flag("python", python));
  }

  PauseBlame blame_{Cause::host_compute};
};

}  // namespace

std::unique_ptr<Detector> host_compute() { return std::make_unique<HostCompute>(); }

}  // namespace gpuwhy::causes
