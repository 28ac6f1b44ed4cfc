#include "model/metrics.hpp"

namespace gpuwhy {

std::span<const Metric> gpu_metrics() {
  using Unit = Metric::Unit;
  static constexpr Metric kMetrics[] = {
#define METRIC(member, ...) {.name = #member, .column = &Sample::member, __VA_ARGS__},
#include "model/metrics.def"
#undef METRIC
  };
  return kMetrics;
}

std::vector<Metric> gpu_metrics_as_drawn() {
  std::vector<Metric> metrics(gpu_metrics().begin(), gpu_metrics().end());
  std::ranges::stable_sort(metrics, {}, &Metric::order);
  return metrics;
}

}  // namespace gpuwhy
