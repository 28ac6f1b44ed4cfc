// What a row of metrics.def says of a metric. An output whose field is left empty does not show the metric.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "model/events.hpp"

namespace gpuwhy {

struct Metric {
  /// Decides which values are possible, and how the metric is read from a log and written.
  enum class Unit : uint8_t { none, percent, bytes, bytes_per_s, megahertz, celsius, watts, joules, microseconds };

  struct Curve {
    std::string_view panel;  ///< Metrics that share one must have the same unit.
    std::string_view label;
  };

  const char* name = "";
  Reading Sample::* column = nullptr;
  Unit unit{};
  const char* meaning = "";  ///< Prometheus shows it as the help.
  bool delta = false;        ///< It changes slowly, so the file stores differences.
  bool occasional = false;   ///< It is not read for every sample, so a live view keeps its last value.

  std::string_view json_mean;   ///< The key of its mean in a report's device.
  std::string_view json_max;    ///< That of its maximum.
  std::string_view prometheus;  ///< After "gpuwhy_". It is given in the base unit: a ratio, or hertz.

  int order = 1000;  ///< Curves are drawn by rising order, and a panel comes where its first curve does.
  Curve chart;       ///< In the HTML report.
  Curve plot;        ///< In Python's `Run.plot`, whose argument names the panel.

  // Its names in a log, between spaces. Those after a "|" count only where no column has one of those before it.
  std::string_view smi;   ///< As `nvidia-smi --help-query-gpu` lists them.
  std::string_view dmon;  ///< As `nvidia-smi dmon` of driver 580 heads them, with `--gpm-metrics` too.
};

/// In the order of the file's columns.
std::span<const Metric> gpu_metrics();

/// By their `order`.
std::vector<Metric> gpu_metrics_as_drawn();

}  // namespace gpuwhy
