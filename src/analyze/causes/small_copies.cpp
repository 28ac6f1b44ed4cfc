#include "analyze/causes/blame.hpp"
#include "analyze/hardware.hpp"

namespace gpuwhy::causes {
namespace {

class SmallCopies final : public Detector {
  void add(const Evidence& evidence) override {
    const Timeline& timeline = evidence.timeline;
    const auto serves = [&](Index call) {
      return serves_small_copy(timeline, call) &&
             (timeline.calls[call].work != kNoIndex || evidence.dependencies.calls[call].wait == Wait::sync);
    };
    bool rate_known = false;
    const auto gathered = [&](Index i) -> std::optional<Nanos> {
      if (!timeline.work[i].small_copy) return std::nullopt;
      if (!std::exchange(rate_known, true))
        rate_ = pinned_copy_rate(evidence.recording, timeline.device, evidence.operation(i).direction);
      return static_cast<Nanos>(*evidence.operation(i).bytes / rate_ * kSecond);
    };
    blame_.add(evidence, timeline.copies, gathered,
               {.pause = [&](Index call,
                             Nanos pause) { return serves(call) && pause < evidence.pauses.long_pause() ? 0 : pause; },
                .cost = [&](Index call, Nanos cost) { return serves(call) ? 0 : cost; },
                .lag = [&](Index i, Nanos lag) { return timeline.work[i].small_copy ? 0 : lag; },
                .stops_waiting = serves});
  }

  std::optional<Finding> conclude(const Accounts& accounts) const override {
    if (!blame_.matters(accounts)) return std::nullopt;
    const Operation& copy = blame_.typical();
    return accounts.finding(
        blame_,
        accounts.how_often(Statement("small-copies").bytes("size", copy.bytes).rate("assumed_rate", rate_),
                           blame_.count()),
        Remedy("gather-copies").flag("upload", copy.direction == Direction::to_device));
  }

  WorkBlame blame_{Cause::small_copies};
  double rate_ = 0;
};

}  // namespace

std::unique_ptr<Detector> small_copies() { return std::make_unique<SmallCopies>(); }

}  // namespace gpuwhy::causes
