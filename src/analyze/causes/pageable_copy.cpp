#include <fmt/core.h>

#include "analyze/causes/causes.hpp"
#include "analyze/hardware.hpp"
#include "base/units.hpp"

namespace gpuwhy::causes {

Verdict pageable_copy(const Evidence& evidence) {
  const auto is_staged = [&](Index i) {
    const Operation& copy = evidence.operation(i);
    return copy.crosses_link() && copy.pageable() && copy.bytes.value_or(0) >= limits::kSmallCopyBytes;
  };
  const auto stages = [&](Index call) { return evidence.dependencies.calls[call].wait == Wait::pageable; };
  std::map<Direction, double> rates;
  const auto pinned = [&](Index i) -> std::optional<Nanos> {
    if (!is_staged(i)) return std::nullopt;
    const Operation& copy = evidence.operation(i);
    if (!rates.contains(copy.direction))
      rates[copy.direction] = pinned_copy_rate(evidence.recording, copy.device, copy.direction);
    return static_cast<Nanos>(*copy.bytes / rates[copy.direction] * kSecond);
  };
  // A pinned cudaMemcpy still waits for its copy. Only the asynchronous call is freed.
  const Fix fix{
      .cost = [&](Index call, Nanos cost) { return stages(call) ? limits::kLaunchLatency : cost; },
      .lag = [&](Index i, Nanos lag) { return is_staged(i) ? limits::kLaunchLatency : lag; },
      .stops_waiting =
          [&](Index call) { return stages(call) && evidence.timeline.calls[call]->kind == CallKind::copy_async; }};
  auto waste = evidence.waste(Cause::pageable_copy, pinned, fix);
  if (!waste) return std::nullopt;

  const Operation& copy = evidence.operation(waste->typical);
  Finding& finding = waste->finding;
  finding.headline = "Copies go through pageable memory.";
  finding.evidence =
      fmt::format("A copy of {} {} takes {}, at {}, and blocks the host; from pinned memory, about {} is assumed.",
                  format_bytes(*copy.bytes), copy.direction == Direction::to_device ? "to the GPU" : "from the GPU",
                  time_text(copy.duration()), format_rate(ratio(*copy.bytes * kSecond, copy.duration())),
                  format_rate(rates[copy.direction]));
  finding.advice = evidence.advice(
      {{"pytorch", copy.direction == Direction::to_device
                       ? "Pin the tensor once with pin_memory(), or set pin_memory=True in the DataLoader, and copy "
                         "with non_blocking=True."
                       : "Copy into a reused tensor made with pin_memory=True, with non_blocking=True."},
       {"cupy", "Make the host's array with cupyx.empty_pinned(), and reuse it."},
       {"", "Allocate the host's buffer with cudaMallocHost, or register it once with cudaHostRegister."}});
  return finding;
}

}  // namespace gpuwhy::causes
