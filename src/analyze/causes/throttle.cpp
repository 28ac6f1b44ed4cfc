#include <fmt/format.h>

#include "analyze/causes/causes.hpp"
#include "base/units.hpp"
#include "model/names.hpp"

namespace gpuwhy::causes {
namespace {

constexpr std::string_view kPowerCap = "sw-power-cap";

/// The reason that held the clocks down for longest while the GPU was at work.
struct Held {
  Finding finding;  ///< With all but a saving.
  IntervalSet time;
  double clock_share = 1;  ///< Of the clock that it would have had.
};

std::string advice_on(std::string_view reason, const Device& gpu) {
  if (reason == kPowerCap) {
    return fmt::format("Restore the limit, if the power supply allows: sudo nvidia-smi -i {} -pl {:.0f}", gpu.index,
                       *gpu.default_power_limit_w);
  }
  if (reason == "sw-thermal" || reason == "hw-thermal")
    return "Check the fans, the airflow and the temperature of the room.";
  if (reason == "hw-power-brake")
    return "The power supply asks for this: check the supplies, their redundancy and the GPU's cables.";
  if (reason == "sync-boost") return "Another GPU of its sync boost group is slower: find what holds that one down.";
  return fmt::format("Check the cooling and the power supply: nvidia-smi -i {} -q -d PERFORMANCE,TEMPERATURE,POWER",
                     gpu.index);
}

std::optional<Held> find_held(const Recording& recording, DeviceId device, const SampleSummary& summary) {
  if (!summary.throttled) return std::nullopt;
  const Device& gpu = recording.devices[device];
  const bool lowered = *summary.power_limit_w.max < *gpu.default_power_limit_w * limits::kLoweredLimit;
  // The voltage and board limits are what any GPU at full boost runs into.
  const auto is_fault = [&](const std::string& reason) {
    return reason == kPowerCap ? lowered
                               : reason.starts_with("hw-") || reason == "sw-thermal" || reason == "sync-boost";
  };

  // An idle GPU gives reasons too, which cost nothing.
  uint64_t loaded = 0;
  std::map<std::string, Tally<double>> clocks;
  Tally<double> free_clocks;
  for (const auto& [state, count] : summary.loaded_clocks) {
    const auto [mask, clock] = state;
    loaded += count;
    const std::vector<std::string> reasons = clock_reason_names(mask);
    for (const std::string& reason : reasons) {
      if (is_fault(reason) || reason == kPowerCap) clocks[reason].add(clock, count);
    }
    if (std::ranges::none_of(reasons, is_fault)) free_clocks.add(clock, count);
  }
  std::erase_if(clocks, [&](const auto& entry) {
    return entry.second.total() < limits::kRecurring || ratio(entry.second.total(), loaded) < limits::kNote ||
           !summary.throttled->contains(entry.first);
  });
  if (clocks.empty()) return std::nullopt;
  // hw-slowdown comes with the reason that explains it.
  const auto& [reason, held_clocks] = *std::ranges::max_element(clocks, {}, [&](const auto& entry) {
    return std::tuple(is_fault(entry.first), entry.first != "hw-slowdown", entry.second.total());
  });

  const bool compared = is_fault(reason) && free_clocks.total() >= limits::kFewestSamples;
  const Reading full = compared ? free_clocks.median() : gpu.max_sm_clock_mhz;
  const double clock = held_clocks.median();
  const double share = ratio(held_clocks.total(), loaded);
  Held held{{.cause = Cause::throttle, .device = device},
            summary.throttled->at(reason),
            std::min(clock / full.value_or(clock), 1.0)};
  if (held.time.empty() || clock <= 0 || (full && held.clock_share > 1 - limits::kNote)) return std::nullopt;

  Finding& finding = held.finding;
  finding.expected = !is_fault(reason) || share * (full ? 1 - held.clock_share : 1) < limits::kFinding / 2;
  finding.example = *std::ranges::max_element(held.time, {}, &Interval::length);
  finding.headline = reason != kPowerCap
                         ? fmt::format("The GPU's clock is held down by {}.", clock_reason_words(reason))
                     : lowered ? "A lowered power limit holds the GPU's clock down."
                               : "The GPU runs at its power limit.";
  finding.evidence = fmt::format("The driver gives {} for {}, {} of the time under load. The clock is then {:.0f} MHz",
                                 reason, time_text(held.time.length()), format_share(share), clock);
  if (full) {
    finding.evidence += fmt::format(", {} below {} {:.0f}", format_share(1 - held.clock_share),
                                    compared ? "the usual" : "its highest of", *full);
  }
  if (reason == kPowerCap && lowered) {
    finding.evidence += fmt::format(", with a limit of {:.0f} W in place of {:.0f}", *summary.power_limit_w.max,
                                    *gpu.default_power_limit_w);
  } else if (reason.ends_with("thermal") && summary.temperature_c.max) {
    finding.evidence += fmt::format(", at up to {:.0f} °C", *summary.temperature_c.max);
  }
  finding.evidence += ".";
  finding.advice = is_fault(reason) ? advice_on(reason, gpu) : "A GPU at full load is meant to; nothing needs mending.";
  if (!is_fault(reason)) held.clock_share = 1;
  return held;
}

}  // namespace

Verdict throttle(const Evidence& evidence) {
  auto held = find_held(evidence.recording, evidence.timeline.device, evidence.samples);
  if (!held) return std::nullopt;
  held->finding.process = evidence.timeline.main_process;
  if (held->clock_share == 1) return held->finding;
  const auto at_full_clock = [&](Index i, Nanos duration) {
    const Operation& work = evidence.operation(i);
    const bool computes = work.kind == OperationKind::kernel || work.kind == OperationKind::graph;
    const auto slowed = static_cast<double>(computes ? held->time.overlap(when(work)) : 0);
    return duration - static_cast<Nanos>(slowed * (1 - held->clock_share));
  };
  held->finding.saving = evidence.replay.saving({.duration = at_full_clock});
  held->finding.expected = false;
  held->finding.evidence += " The saving assumes that kernels speed up with the clock.";
  return held->finding;
}

Verdict throttle_untraced(const SampleEvidence& evidence) {
  if (evidence.report.trace) return std::nullopt;
  const auto held = find_held(evidence.recording, evidence.report.device, evidence.report.samples);
  return held ? Verdict(held->finding) : std::nullopt;
}

}  // namespace gpuwhy::causes
