#include "analyze/limit.hpp"

#include <fmt/format.h>

#include "analyze/kernel_names.hpp"
#include "analyze/statistics.hpp"
#include "analyze/thresholds.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace gpuwhy {
namespace {

/// A unit that is active for this share of the time is near what real kernels get from it. cuBLAS reaches about 75%.
constexpr double kSaturatedPct = 45;

/// "mostly in a (41%) and b (22%)", of the kernels that `include` accepts.
template <class Include>
std::string mostly_in(const Recording& recording, const TraceSummary& trace, Include include) {
  constexpr size_t kLongestName = 48;
  Nanos all = 0;
  for (const KernelTotal& kernel : trace.top_kernels) all += kernel.total_ns;
  std::vector<std::string> names;
  Tally<bool> named;
  for (const KernelTotal& kernel : trace.top_kernels) {
    const std::string& name = recording.text(kernel.name);
    if (!include(matrix_use(name))) continue;
    named.add(names.size() < 2, kernel.total_ns);
    if (names.size() == 2) continue;
    names.push_back(fmt::format("{} ({})", shorten(printable(short_kernel_name(name)), kLongestName),
                                format_share(ratio(kernel.total_ns, all))));
  }
  if (names.empty()) return {};
  return fmt::format(", {} {}", named.share(true) >= 0.5 ? "mostly in" : "spread over many kernels, led by",
                     fmt::join(names, " and "));
}

std::string limiting_unit(const Recording& recording, const TraceSummary& trace, const SampleSummary& samples) {
  const auto any = [](MatrixUse) { return true; };
  const auto on_tensor_cores = [](MatrixUse use) { return use == MatrixUse::tensor_cores || use == MatrixUse::triton; };
  const auto elsewhere = [&](MatrixUse use) { return !on_tensor_cores(use); };
  const double tensor = samples.tensor_active_pct.mean.value_or(0);
  const double memory = samples.dram_active_pct.mean.value_or(0);
  const double fp32 = samples.fp32_active_pct.mean.value_or(0);
  const double fp64 = samples.fp64_active_pct.mean.value_or(0);
  if (const double most = std::max({tensor, memory, fp32, fp64}); most >= kSaturatedPct) {
    if (most == tensor)
      return fmt::format("The tensor cores limit it ({:.0f}% active){}.", most,
                         mostly_in(recording, trace, on_tensor_cores));
    if (most == memory)
      return fmt::format("Memory bandwidth limits it ({:.0f}% used){}.", most, mostly_in(recording, trace, elsewhere));
    return fmt::format("{} arithmetic limits it ({:.0f}% active){}.", most == fp32 ? "FP32" : "FP64", most,
                       mostly_in(recording, trace, elsewhere));
  }
  if (samples.tensor_active_pct.mean && samples.dram_active_pct.mean) {
    return fmt::format("No one unit is saturated (tensor cores {:.0f}%, memory bandwidth {:.0f}%). Its time is{}.",
                       tensor, memory, mostly_in(recording, trace, any).erase(0, 1));
  }

  Tally<bool> by_name;
  for (const KernelTotal& kernel : trace.top_kernels)
    by_name.add(on_tensor_cores(matrix_use(recording.text(kernel.name))), kernel.total_ns);
  if (by_name.share(true) < 0.5) return fmt::format("Its time is{}.", mostly_in(recording, trace, any).erase(0, 1));
  return fmt::format("By the kernels' names, {} of their time is on the tensor cores{}.",
                     format_share(by_name.share(true)), mostly_in(recording, trace, on_tensor_cores));
}

std::string power_cap(const SampleSummary& samples) {
  if (!samples.throttled || !samples.throttled->contains("sw-power-cap")) return {};
  const double share = ratio(samples.throttled->at("sw-power-cap").length(), samples.sampled_ns);
  if (share < 0.5 || !samples.sm_clock_mhz.mean) return {};
  return fmt::format(" It is at its power limit {} of the time, which holds the clock at {:.0f} MHz.",
                     format_share(share), *samples.sm_clock_mhz.mean);
}

/// The time in kernels that `small-grid` or `no-tensor-cores` might blame, if the file said what GPU it is.
Nanos unjudged_time(const Recording& recording, const Device& device, const TraceSummary& trace) {
  constexpr double kMostMultiprocessors = 192;
  Nanos time = 0;
  for (const KernelTotal& kernel : trace.top_kernels) {
    if (ratio(kernel.total_ns, kernel.count) < limits::kLongKernel) continue;
    const std::string& name = recording.text(kernel.name);
    const double blocks = recording.shapes[kernel.shape].blocks();
    const bool small = !device.multiprocessors && blocks > 0 && blocks <= limits::kSmallGrid * kMostMultiprocessors &&
                       !is_collective(name);
    if (small || (!device.compute_capability && matrix_use(name) == MatrixUse::plain_fp32)) time += kernel.total_ns;
  }
  return time;
}

}  // namespace

void add_limit_and_remarks(const Recording& recording, DeviceReport& report) {
  if (!report.trace) return;
  const TraceSummary& trace = *report.trace;
  Nanos computing = 0;
  for (const KernelTotal& kernel : trace.top_kernels) computing += kernel.total_ns;
  const double unjudged = ratio(unjudged_time(recording, recording.devices[report.device], trace), trace.span_ns);
  if (unjudged >= limits::kFinding) {
    report.remarks.push_back(fmt::format(
        "Kernels with few blocks or plain FP32 products take {} of the time. Whether they waste this GPU is unknown, "
        "since the file does not say which GPU it is. `gpuwhy run` records that.",
        format_share(std::min(unjudged, 1.0))));
  }
  report.busy_in_doubt = unjudged >= limits::kFinding || recording.fact("paging");
  if (ratio(trace.steady_busy_ns, trace.steady_ns) >= limits::kKeptBusy && computing * 2 > trace.busy_ns &&
      !report.busy_in_doubt) {
    report.limit = limiting_unit(recording, trace, report.steady_samples) + power_cap(report.steady_samples);
  }

  if (const double hidden = ratio(computing - trace.kernel_ns, computing); hidden >= limits::kFinding) {
    report.remarks.push_back(
        fmt::format("CUDA graphs take {} of the GPU's time and were traced whole, which hides their kernels.",
                    format_share(hidden)));
  }
  double managed = 0;
  for (const Allocation& allocation : recording.allocations) {
    if (allocation.memory == MemoryKind::managed && !allocation.release)
      managed = std::max(managed, static_cast<double>(allocation.bytes));
  }
  if (managed > 0 && computing > 0 && !recording.fact("paging")) {
    report.remarks.push_back(
        fmt::format("The program uses managed memory (up to {} a block). Its pages may be migrating inside "
                    "kernels, which counts here as busy time; cudaMemPrefetchAsync moves them ahead.",
                    format_bytes(managed)));
  }
}

}  // namespace gpuwhy
