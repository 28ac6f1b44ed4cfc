#include "analyze/causes/blame.hpp"

namespace gpuwhy::causes {
namespace {

class LaunchBlocking final : public Detector {
  void add(const Evidence& evidence) override {
    const Timeline& timeline = evidence.timeline;
    const auto blocks = [&](Index call) { return evidence.dependencies.calls[call].wait == Wait::blocking_launch; };
    const size_t before = blocked_;
    for (Index call = 0; call < timeline.calls.size(); ++call)
      blocked_ += blocks(call) && timeline.segment.own.contains(timeline.calls[call]->start) ? 1 : 0;
    if (blocked_ == before) return;
    blame_.add(evidence);
    blame_.lines = {};  // No line is at fault.
    blame_.saved += evidence.replay.saved({.stops_waiting = blocks});
  }

  std::optional<Finding> conclude(const Accounts& accounts) const override {
    if (blocked_ < limits::kRecurring) return std::nullopt;
    const bool seen = accounts.recording.fact("env.CUDA_LAUNCH_BLOCKING", accounts.trace().main_process).has_value();
    return accounts.finding(blame_, Statement("launch-blocking").flag("seen", seen).count("launches", blocked_),
                            Remedy("unset-launch-blocking"));
  }

  CallsBlame blame_{Cause::launch_blocking};
  size_t blocked_ = 0;
};

}  // namespace

std::unique_ptr<Detector> launch_blocking() { return std::make_unique<LaunchBlocking>(); }

}  // namespace gpuwhy::causes
