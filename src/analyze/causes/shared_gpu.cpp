#include <fmt/core.h>

#include "analyze/causes/causes.hpp"
#include "base/units.hpp"

namespace gpuwhy::causes {
namespace {

/// Each other process adds no more than the kernel's own length and a turn. A run that is longer had more to do.
Nanos longest_when_shared(Nanos alone, size_t others) {
  return alone + (limits::kTurnMargin * static_cast<Nanos>(others) * (alone + limits::kTurn));
}

}  // namespace

Verdict shared_gpu(const Evidence& evidence) {
  if (evidence.tenants.others == 0) return std::nullopt;
  // Kernels also vary with their data, so a long one is blamed on a neighbour only where that is seen to compute.
  const bool contested = evidence.tenants.others_computed || evidence.idle_share(Cause::shared_gpu) >= limits::kNote;
  if (!contested) return std::nullopt;

  const auto kind_of = [&](Index i) {
    return std::pair(evidence.timeline.work[i].signature, evidence.operation(i).shape);
  };
  std::map<std::pair<uint32_t, ShapeId>, std::vector<Nanos>> durations;
  for (Index i = 0; i < evidence.timeline.work.size(); ++i)
    durations[kind_of(i)].push_back(evidence.operation(i).duration());
  std::map<std::pair<uint32_t, ShapeId>, Nanos> undisturbed;
  for (auto& [kind, all] : durations) undisturbed[kind] = quantile(std::move(all), 0.05);

  Finding finding = evidence.finding(Cause::shared_gpu);
  size_t interrupted = 0;
  // A kernel's time includes that for which it was put aside.
  const auto without_slices = [&](Index i, Nanos duration) {
    const Nanos alone = undisturbed[kind_of(i)];
    const bool put_aside = evidence.operation(i).kind != OperationKind::copy &&
                           duration - alone >= limits::kTimeSlice &&
                           duration <= longest_when_shared(alone, evidence.tenants.others);
    if (put_aside && interrupted++ == 0) finding.example = when(evidence.operation(i));
    return put_aside ? alone : duration;
  };
  finding.saving = evidence.replay.saving({.duration = without_slices, .lag = [](Index, Nanos lag) {
                                             return lag >= limits::kTimeSlice ? limits::kQueuedGap : lag;
                                           }});
  finding.headline = "Another process takes the GPU's time.";
  finding.evidence = fmt::format(
      "The driver lists {} on this GPU. {} held up in mid-run, and launched work waits {} of the time.",
      format_count(evidence.tenants.others, "other process", "other processes"),
      format_count(interrupted, "kernel was", "kernels were"), format_share(evidence.idle_share(Cause::shared_gpu)));
  finding.advice = "Choose a free GPU with CUDA_VISIBLE_DEVICES, or share this one through MPS or MIG.";
  return finding;
}

}  // namespace gpuwhy::causes
