#include "analyze/account/samples.hpp"

#include "analyze/statistics.hpp"
#include "analyze/thresholds.hpp"
#include "model/names.hpp"
#include "model/plausible.hpp"

namespace gpuwhy {
namespace {

constexpr std::pair<Reading Sample::*, Statistic SampleSummary::*> kStatistics[] = {
#define METRIC(name, ...) {&Sample::name, &SampleSummary::name},
#include "model/metrics.def"
#undef METRIC
};

constexpr std::pair<std::string_view, Reading Sample::*> kThrottleCounters[] = {
    {"sw-thermal", &Sample::sw_thermal_us},
    {"hw-thermal", &Sample::hw_thermal_us},
    {"hw-power-brake", &Sample::hw_power_brake_us}};

}  // namespace

Statistic SampleSummary::* SampleSummary::member_for(const Metric& metric) {
  return std::ranges::find_if(kStatistics, [&](const auto& both) { return both.first == metric.column; })->second;
}

void ThrottleMeter::add(const Sample& sample, bool follows, const Visit& visit) {
  const Interval step{std::exchange(time_, sample.time), sample.time};
  const Reading mask = std::exchange(mask_, sample.clock_reasons);
  if (follows && *mask > 0 && step.length() > 0) {
    for (const std::string& reason : clock_reason_names(static_cast<uint64_t>(*mask) & ~kHarmlessClockReasons)) {
      visit(reason, step);
      for (size_t i = 0; i < counters_.size(); ++i) counters_[i].seen_since |= reason == kThrottleCounters[i].first;
    }
  }
  for (size_t i = 0; i < counters_.size(); ++i) {
    const auto& [reason, column] = kThrottleCounters[i];
    if (!(sample.*column)) continue;
    const Counter before = std::exchange(counters_[i], {sample.time, sample.*column});
    const double counted =
        std::min((*(sample.*column) - *before.value) * kMicrosecond, static_cast<double>(sample.time - before.time));
    if (counted >= 1 && !before.seen_since)
      visit(std::string(reason), {sample.time - static_cast<Nanos>(counted), sample.time});
  }
}

void SampleMeter::add_energy(const Sample& sample, Nanos step) {
  // The trapezoidal rule, for where there is no counter. A reading that is unknown counts as the mean.
  for (const Reading watts : {std::exchange(power_w_, sample.power_w), sample.power_w})
    (watts ? integrated_j_ : unknown_power_s_) += watts.value_or(1) * ratio(step, 2 * kSecond);
  if (!sample.energy_j) return;

  // The counter restarts when the driver is reloaded, and one wrong reading makes it jump and come back. So a reading
  // counts from the latest of the two before it that it can follow.
  Reading& total = summary_.energy_used_j;
  if (energy_[0].second) total = total.value_or(0);
  for (const auto& [time, joules] : energy_) {
    if (!joules || !is_possible_energy(*sample.energy_j - *joules, sample.time - time)) continue;
    total = *total + (*sample.energy_j - *joules);
    break;
  }
  energy_ = {std::pair(sample.time, sample.energy_j), energy_[0]};
}

void SampleMeter::add(const Sample& sample, bool follows) {
  const Nanos step = follows && summary_.count > 0 ? sample.time - time_ : 0;
  time_ = sample.time;
  ++summary_.count;
  summary_.sampled_ns += step;
  for (const auto& [column, member] : kStatistics) {
    Statistic& sum = summary_.*member;
    if (const Reading value = sample.*column)
      sum = {sum.mean.value_or(0) + *value, std::max(*value, sum.max.value_or(*value)), sum.count + 1};
  }
  add_energy(sample, step);
  if (*sample.clock_reasons >= 0) {
    if (!summary_.throttled) summary_.throttled.emplace();
    if (sample.sm_clock_mhz && !(*sample.utilization_pct < limits::kLoadedPct))
      ++summary_.loaded_clocks[{static_cast<uint64_t>(*sample.clock_reasons), *sample.sm_clock_mhz}];
  }
  throttle_.add(sample, follows, [this](const std::string& reason, Interval time) {
    if (summary_.throttled) (*summary_.throttled)[reason].append(time);
  });
}

SampleSummary SampleMeter::summary(const Recording& recording) const {
  SampleSummary summary = summary_;
  for (const auto& [column, member] : kStatistics)
    (summary.*member).mean = *(summary.*member).mean / static_cast<double>((summary.*member).count);
  const double seconds = ratio(summary.sampled_ns, kSecond);
  summary.nvlink_tx_bytes = *summary.nvlink_tx_bytes_per_s.mean * seconds;
  summary.nvlink_rx_bytes = *summary.nvlink_rx_bytes_per_s.mean * seconds;
  if (recording.fact(FactKey::times)) {  // A log with no times has no length.
    summary.sampled_ns = 0;
    summary.throttled.reset();
  }
  if (!summary.energy_used_j && summary.sampled_ns > 0)
    summary.energy_used_j = integrated_j_ + (unknown_power_s_ * *summary.power_w.mean);
  if (summary.throttled && recording.selection.size() > 1) {  // The samples between the parts are gone.
    for (auto& [reason, time] : *summary.throttled) time = time.intersect(IntervalSet(recording.selection));
  }
  return summary;
}

}  // namespace gpuwhy
