#include "analyze/sample_summary.hpp"

#include "analyze/statistics.hpp"

namespace gpuwhy {

void Statistic::merge(const Statistic& other) {
  if (!other.mean) return;
  count += other.count;
  mean = mean ? *mean + ((*other.mean - *mean) * ratio(other.count, count)) : other.mean;
  max = std::fmax(*max, *other.max);
}

Statistic SampleSummary::* SampleSummary::member_for(const Metric& metric) {
  constexpr std::pair<Reading Sample::*, Statistic SampleSummary::*> kMembers[] = {
#define METRIC(name, ...) {&Sample::name, &SampleSummary::name},
#include "model/metrics.def"
#undef METRIC
  };
  return std::ranges::find_if(kMembers, [&](const auto& both) { return both.first == metric.column; })->second;
}

void SampleSummary::merge(const SampleSummary& later) {
  count += later.count;
  sampled_ns += later.sampled_ns;
  for (const Metric& metric : gpu_metrics()) (this->*member_for(metric)).merge(later.*member_for(metric));
  for (const auto total :
       {&SampleSummary::energy_used_j, &SampleSummary::nvlink_tx_bytes, &SampleSummary::nvlink_rx_bytes}) {
    if (later.*total) this->*total = (this->*total).value_or(0) + *(later.*total);
  }
  for (const auto& [state, samples] : later.loaded_clocks) loaded_clocks[state] += samples;
  if (!later.throttled) return;
  auto& periods = throttled ? *throttled : throttled.emplace();
  for (const auto& [reason, times] : *later.throttled) {
    IntervalSet& all = periods[reason];
    for (const Interval time : times) {
      const Nanos reached = all.empty() ? -kForever : all.intervals().back().end;
      if (time.end > reached) all.append({std::max(time.start, reached), time.end});
    }
  }
}

}  // namespace gpuwhy
