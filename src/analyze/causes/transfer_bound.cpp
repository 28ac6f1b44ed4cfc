#include <fmt/core.h>

#include "analyze/causes/causes.hpp"
#include "base/units.hpp"
#include "model/names.hpp"

namespace gpuwhy::causes {

Verdict transfer_bound(const Evidence& evidence) {
  // Each of these explains why copies are not hidden, and has the better advice.
  if (evidence.found(Cause::streams_serialized) || evidence.found(Cause::launch_blocking)) return std::nullopt;
  // These explain why the copies are slow.
  if (evidence.found(Cause::numa) || evidence.found(Cause::slow_link)) return std::nullopt;
  IntervalSet computing;
  for (const Index i : evidence.timeline.by_start) {
    const Operation& operation = evidence.operation(i);
    if (operation.kind == OperationKind::kernel || operation.kind == OperationKind::graph)
      computing.append(when(operation));
  }
  const auto hidden_part = [&](Index i) -> std::optional<Nanos> {
    const Operation& copy = evidence.operation(i);
    const bool well_made = (copy.crosses_link() || copy.direction == Direction::peer) && !copy.pageable() &&
                           copy.bytes.value_or(0) >= limits::kSmallCopyBytes;
    return well_made ? std::optional(computing.overlap(when(copy))) : std::nullopt;
  };
  auto waste = evidence.waste(Cause::transfer_bound, hidden_part);
  if (!waste) return std::nullopt;

  const Operation& copy = evidence.operation(waste->typical);
  const double compute_share = ratio(computing.overlap(evidence.trace.steady), evidence.trace.steady_ns);
  const bool can_hide = compute_share >= waste->finding.saving.value_or(0) * 0.75;
  const std::string rate = format_rate(ratio(*copy.bytes * kSecond, copy.duration()));
  Finding& finding = waste->finding;
  if (computing.empty()) {
    finding.saving.reset();
    finding.headline = "The GPU only copies.";
    finding.evidence =
        fmt::format("Copies such as {} {} at {} take {} of the time, and no kernel waits for them.",
                    format_bytes(*copy.bytes), name_of(copy.direction), rate, format_share(waste->share));
    finding.advice = "Only fewer bytes or a faster link would shorten that.";
    return waste->share >= limits::kFinding ? Verdict(finding) : std::nullopt;
  }
  finding.headline = "The GPU waits for copies.";
  finding.evidence = fmt::format(
      "Copies such as {} {} at {} take {} of the time, largely with no kernel beside them. The saving assumes "
      "that they are hidden or avoided.",
      format_bytes(*copy.bytes), name_of(copy.direction), rate, format_share(waste->share));
  finding.advice = can_hide ? "Copy the next batch in a second stream while this one is computed."
                            : "They outlast the kernels, so overlap can hide only part: keep the data on the GPU, or "
                              "send it in a smaller type.";
  return finding;
}

}  // namespace gpuwhy::causes
