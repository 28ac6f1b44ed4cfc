#include <fmt/core.h>

#include "analyze/causes/causes.hpp"
#include "analyze/hardware.hpp"
#include "base/units.hpp"

namespace gpuwhy::causes {

Verdict small_copies(const Evidence& evidence) {
  const Timeline& timeline = evidence.timeline;
  const auto serves = [&](Index call) {
    return serves_small_copy(timeline, call) &&
           (timeline.calls[call].work != kNoIndex || evidence.dependencies.calls[call].wait == Wait::sync);
  };
  std::optional<double> rate;
  const auto gathered = [&](Index i) -> std::optional<Nanos> {
    if (!timeline.work[i].small_copy) return std::nullopt;
    if (!rate) rate = pinned_copy_rate(evidence.recording, timeline.device, evidence.operation(i).direction);
    return static_cast<Nanos>(*evidence.operation(i).bytes / *rate * kSecond);
  };
  const Fix fix{.pause = [&](Index call,
                             Nanos pause) { return serves(call) && pause < evidence.pauses.long_pause() ? 0 : pause; },
                .cost = [&](Index call, Nanos cost) { return serves(call) ? 0 : cost; },
                .lag = [&](Index i, Nanos lag) { return timeline.work[i].small_copy ? 0 : lag; },
                .stops_waiting = serves};
  auto waste = evidence.waste(Cause::small_copies, gathered, fix);
  if (!waste || !rate) return std::nullopt;

  const Operation& copy = evidence.operation(waste->typical);
  Finding& finding = waste->finding;
  finding.headline = "Data moves in many small copies.";
  finding.evidence = fmt::format("Copies of about {}, {}, cost far more to issue than to carry; as one, {} is assumed.",
                                 format_bytes(*copy.bytes), evidence.how_often(waste->count), format_rate(*rate));
  finding.advice = copy.direction == Direction::to_device
                       ? "Gather the pieces in one pinned buffer on the host, and copy that."
                       : "Gather the pieces in one array on the GPU, and copy that.";
  return finding;
}

}  // namespace gpuwhy::causes
