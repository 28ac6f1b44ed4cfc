#include "analyze/causes/blame.hpp"
#include "model/names.hpp"

namespace gpuwhy::causes {
namespace {

/// The reason that held the clocks down for longest while the GPU was at work.
struct Held {
  std::string reason;
  bool is_fault = false;
  const IntervalSet* time = nullptr;
  double share = 0;       ///< Of the time under load.
  double clock = 0;       ///< In MHz, as is `full`.
  Reading full;           ///< The clock that it would have had.
  bool compared = false;  ///< That is the one seen at other times, and not the GPU's highest.

  double clock_share() const { return std::min(clock / full.value_or(clock), 1.0); }
};

std::optional<Held> find_held(const Device& gpu, const SampleSummary& summary) {
  if (!summary.throttled) return std::nullopt;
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
  Held held{reason,
            is_fault(reason),
            &summary.throttled->at(reason),
            ratio(held_clocks.total(), loaded),
            held_clocks.median(),
            compared ? free_clocks.median() : gpu.max_sm_clock_mhz,
            compared};
  if (held.time->empty() || held.clock <= 0 || (held.full && held.clock_share() > 1 - limits::kNote))
    return std::nullopt;
  return held;
}

Remedy remedy_for_clocks(const Held& held, const Device& gpu) {
  if (!held.is_fault) return Remedy("none").flag("at_full_load", true);
  if (held.reason == kPowerCap)
    return Remedy("restore-power-limit").number("gpu", gpu.index).number("watts", gpu.default_power_limit_w);
  if (held.reason.ends_with("thermal")) return Remedy("check-cooling");
  if (held.reason == "hw-power-brake") return Remedy("check-power-supply");
  if (held.reason == "sync-boost") return Remedy("check-boost-group");
  return Remedy("check-hardware").number("gpu", gpu.index);
}

class Throttle final : public Detector {
  void add(const Evidence& evidence) override {
    const auto held = find_held(evidence.device(), evidence.so_far.steady_samples);
    if (!held || !held->is_fault || !held->full) return;
    blame_.saved += evidence.replay.saved({.duration = [&](Index i, Nanos duration) {
      const Operation& work = evidence.operation(i);
      const auto slowed = static_cast<double>(computes(work) ? held->time->overlap(when(work)) : 0);
      return duration - static_cast<Nanos>(slowed * (1 - held->clock_share()));
    }});
  }

  std::optional<Finding> conclude(const Accounts& accounts) const override {
    const Device& gpu = accounts.device();
    const SampleSummary& samples = accounts.report.steady_samples;
    const auto held = find_held(gpu, samples);
    if (!held || (accounts.report.trace && accounts.trace().span_ns == 0)) return std::nullopt;
    const bool capped = held->reason == kPowerCap;
    const bool replayed = accounts.report.trace && held->is_fault && held->full;

    Statement evidence(!capped ? "throttle" : held->is_fault ? "throttle.lowered-limit" : "throttle.power-limit");
    evidence.text("reason", held->reason)
        .text("reason_words", clock_reason_words(held->reason))
        .time("time", held->time->length());
    evidence.share("share", held->share)
        .number("clock_mhz", held->clock)
        .number("full_mhz", held->full)
        .share("below", 1 - held->clock_share());
    evidence.flag("compared", held->compared).flag("replayed", replayed);
    if (capped && held->is_fault)
      evidence.number("limit_w", samples.power_limit_w.max).number("default_w", gpu.default_power_limit_w);
    if (held->reason.ends_with("thermal")) evidence.number("celsius", samples.temperature_c.max);

    Finding finding = accounts.finding(blame_, evidence, remedy_for_clocks(*held, gpu));
    finding.example = *std::ranges::max_element(*held->time, {}, &Interval::length);
    if (replayed) return finding;
    finding.saving.reset();
    finding.note_only =
        !held->is_fault || held->share * (held->full ? 1 - held->clock_share() : 1) < limits::kFinding / 2;
    return finding;
  }

  Blame blame_;
};

}  // namespace

std::unique_ptr<Detector> throttle() { return std::make_unique<Throttle>(); }

}  // namespace gpuwhy::causes
