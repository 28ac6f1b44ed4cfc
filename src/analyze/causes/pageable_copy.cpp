#include "analyze/account/links.hpp"
#include "analyze/causes/blame.hpp"
#include "analyze/hardware.hpp"

namespace gpuwhy::causes {
namespace {

class PageableCopy final : public Detector {
  void add(const Evidence& evidence) override {
    const auto is_staged = [&](Index i) {
      const Operation& copy = evidence.operation(i);
      return copy.crosses_link() && copy.pageable() && *copy.bytes >= limits::kSmallCopyBytes;
    };
    const auto stages = [&](Index call) { return evidence.dependencies.calls[call].wait == Wait::pageable; };
    std::map<Direction, double> rates;
    const auto pinned = [&](Index i) -> std::optional<Nanos> {
      if (!is_staged(i)) return std::nullopt;
      const Operation& copy = evidence.operation(i);
      if (!rates.contains(copy.direction))
        pinned_rates_[copy.direction] = rates[copy.direction] =
            pinned_copy_rate(evidence.recording, copy.device, copy.direction);
      return static_cast<Nanos>(*copy.bytes / rates[copy.direction] * kSecond);
    };
    // A pinned cudaMemcpy still waits for its copy. Only the asynchronous call is freed.
    blame_.add(
        evidence, evidence.timeline.copies, pinned,
        {.cost = [&](Index call, Nanos cost) { return stages(call) ? limits::kLaunchLatency : cost; },
         .lag = [&](Index i, Nanos lag) { return is_staged(i) ? limits::kLaunchLatency : lag; },
         .stops_waiting =
             [&](Index call) { return stages(call) && evidence.timeline.calls[call]->kind == CallKind::copy_async; }});
  }

  std::optional<Finding> conclude(const Accounts& accounts) const override {
    if (!blame_.matters(accounts)) return std::nullopt;
    const Operation& copy = blame_.typical();
    const bool upload = copy.direction == Direction::to_device;
    return accounts.finding(blame_,
                            Statement("pageable-copy")
                                .bytes("size", copy.bytes)
                                .flag("upload", upload)
                                .time("duration", copy.duration())
                                .rate("rate", rate_of(copy))
                                .rate("assumed_rate", pinned_rates_.at(copy.direction)),
                            Remedy("pin-memory").flag("upload", upload));
  }

  WorkBlame blame_{Cause::pageable_copy};
  std::map<Direction, double> pinned_rates_;
};

}  // namespace

std::unique_ptr<Detector> pageable_copy() { return std::make_unique<PageableCopy>(); }

}  // namespace gpuwhy::causes
