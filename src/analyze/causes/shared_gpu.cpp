#include "analyze/causes/blame.hpp"

namespace gpuwhy::causes {
namespace {

/// Each other process adds no more than the kernel's own length and a turn. A run that is longer had more to do.
Nanos longest_when_shared(Nanos alone, size_t others) {
  return alone + (limits::kTurnMargin * static_cast<Nanos>(others) * (alone + limits::kTurn));
}

class SharedGpu final : public Detector {
  void add(const Evidence& evidence) override {
    const Tenants& tenants = evidence.so_far.tenants;
    // Kernels also vary with their data, so a long one is blamed on a neighbour only where that is seen to compute.
    if (tenants.others == 0 ||
        (!tenants.others_computed && evidence.share(evidence.idle.steady(Cause::shared_gpu)) < limits::kNote))
      return;
    contested_ = true;

    const auto key_of = [&](Index i) {
      return std::pair(evidence.timeline.work[i].signature, evidence.operation(i).shape);
    };
    std::map<std::pair<uint32_t, ShapeId>, std::vector<Nanos>> durations;
    for (Index i = 0; i < evidence.timeline.work.size(); ++i)
      durations[key_of(i)].push_back(evidence.operation(i).duration());
    std::map<std::pair<uint32_t, ShapeId>, Nanos> undisturbed;
    for (auto& [key, all] : durations) undisturbed[key] = quantile(std::move(all), 0.05);

    // A kernel's time includes that for which it was put aside.
    const auto without_turns = [&](Index i, Nanos duration) {
      const Nanos alone = undisturbed[key_of(i)];
      const bool put_aside = evidence.operation(i).kind != OperationKind::copy &&
                             duration - alone >= limits::kTimeSlice &&
                             duration <= longest_when_shared(alone, tenants.others);
      if (put_aside && evidence.is_steady(i))
        blame_.instances.add(duration, evidence.as_recorded(when(evidence.operation(i))));
      return put_aside ? alone : duration;
    };
    blame_.saved += evidence.replay.saved({.duration = without_turns, .lag = [](Index, Nanos lag) {
                                             return lag >= limits::kTimeSlice ? limits::kQueuedGap : lag;
                                           }});
  }

  std::optional<Finding> conclude(const Accounts& accounts) const override {
    if (!contested_) return std::nullopt;
    return accounts.finding(blame_,
                            Statement("shared-gpu")
                                .count("others", accounts.report.tenants.others)
                                .count("interrupted", blame_.instances.count())
                                .share("waiting", accounts.trace().idle_share(Cause::shared_gpu)),
                            Remedy("use-free-gpu"));
  }

  Blame blame_;
  bool contested_ = false;
};

}  // namespace

std::unique_ptr<Detector> shared_gpu() { return std::make_unique<SharedGpu>(); }

}  // namespace gpuwhy::causes
