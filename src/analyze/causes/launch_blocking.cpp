#include <fmt/core.h>

#include "analyze/causes/causes.hpp"
#include "base/units.hpp"

namespace gpuwhy::causes {

Verdict launch_blocking(const Evidence& evidence) {
  const auto blocks = [&](Index call) { return evidence.dependencies.calls[call].wait == Wait::blocking_launch; };
  const auto count =
      static_cast<size_t>(std::ranges::count(evidence.dependencies.calls, Wait::blocking_launch, &CallNode::wait));
  if (count < limits::kRecurring) return std::nullopt;
  Finding finding = evidence.finding(Cause::launch_blocking);
  if (const auto calls = evidence.call_time(Cause::launch_blocking)) finding.example = calls->finding.example;
  finding.saving = evidence.replay.saving({.stops_waiting = blocks});
  finding.headline = "Every launch waits for its kernel to end.";
  finding.evidence = fmt::format("{}, so the host never gets ahead of the GPU: {} launches blocked.",
                                 evidence.recording.fact("env.CUDA_LAUNCH_BLOCKING", finding.process)
                                     ? "CUDA_LAUNCH_BLOCKING=1 is set"
                                     : "Launches behave as under CUDA_LAUNCH_BLOCKING=1",
                                 format_count(count));
  finding.advice = "Unset CUDA_LAUNCH_BLOCKING; it is for debugging.";
  return finding;
}

}  // namespace gpuwhy::causes
