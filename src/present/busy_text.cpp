#include "present/busy_text.hpp"

#include <fmt/format.h>

#include <numeric>

#include "analyze/statistics.hpp"
#include "analyze/thresholds.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "frameworks/kernel_names.hpp"

namespace gpuwhy {
namespace {

std::string largest_shares(const Tally<std::string>& times, double whole, size_t most) {
  std::vector<std::string> parts;
  for (const auto& [name, time] : times.ranked()) {
    if (parts.size() == most || ratio(time, whole) < limits::kNote) break;
    parts.push_back(name + " " + format_share(ratio(time, whole)));
  }
  return parts.empty() ? "" : fmt::format("{}.", fmt::join(parts, ", "));
}

std::string_view pass_words(Pass pass) { return pass == Pass::recomputation ? "recomputed" : name_of(pass); }

/// Shares of the work that has an operator would mislead where that is a small part.
bool is_mostly_labelled(const BusyTime& busy) { return busy.labelled_share >= limits::kMostWork; }

double time_in_operators(const BusyTime& busy) {
  double total = 0;
  for (const auto& [pass, time] : busy.passes) total += static_cast<double>(time);
  return total;
}

}  // namespace

std::string_view name_of(Arithmetic unit) {
  constexpr std::string_view kNames[] = {"float64", "float32",  "float64", "TF32",
                                         "float16", "bfloat16", "float8",  "int8"};
  return kNames[static_cast<size_t>(unit)];
}

std::string flops_sentence(const BusyTime& busy) {
  if (!busy.flops_per_s) return {};
  const double tera = *busy.flops_per_s / 1e12;
  const std::string rate = tera >= 100   ? fmt::format("{:.0f}", tera)
                           : tera < 0.01 ? "Under 0.01"
                                         : fmt::format("{:.3g}", tera);
  if (!busy.mfu()) return rate + " TFLOP/s.";
  return fmt::format("{} TFLOP/s, {} of the {} peak (MFU).", rate, format_share(*busy.mfu()), name_of(busy.unit));
}

std::string kinds_sentence(const BusyTime& busy) {
  Tally<std::string> kinds;
  for (const auto& [kind, time] : busy.kinds) kinds.add(std::string(name_of(kind)), time);
  return kinds.share("other") < 0.5 ? largest_shares(kinds, kinds.total(), 5) : "";
}

std::string kernel_names_sentence(const Recording& recording, const DeviceReport& report) {
  if (!report.trace) return {};
  Tally<std::string> names;
  for (const KernelTotal& kernel : report.trace->top_kernels)
    names.add(printable(short_kernel_name(recording.text(kernel.name))), kernel.total_ns);
  return largest_shares(names, std::max(names.total(), static_cast<double>(report.trace->busy_ns)), 3);
}

std::string passes_sentence(const BusyTime& busy) {
  Tally<std::string> passes;
  for (const auto& [pass, time] : busy.passes) passes.add(std::string(pass_words(pass)), time);
  return is_mostly_labelled(busy) && passes.share("forward") < 1 ? largest_shares(passes, passes.total(), SIZE_MAX)
                                                                 : "";
}

std::string modules_sentence(const BusyTime& busy) {
  Tally<std::string> modules;
  for (const ModuleTotal& module : busy.modules)
    modules.add(printable(module.name.ends_with('*') ? module.name + " (" + module.type + ")" : module.name),
                module.gpu_ns);
  return is_mostly_labelled(busy) ? largest_shares(modules, time_in_operators(busy), 3) : "";
}

std::string operands_of(const OperatorTotal& op) {
  const auto elements = [](const std::vector<int64_t>& sizes) {
    return std::accumulate(sizes.begin(), sizes.end(), 1.0,
                           [](double all, int64_t size) { return all * static_cast<double>(size); });
  };
  const auto largest = largest_first(op.shapes, elements, 2);
  std::vector<std::string> parts;
  for (const std::vector<int64_t>& sizes : op.shapes) {
    if (parts.size() < 2 && !sizes.empty() && std::ranges::count(largest, sizes) > 0)
      parts.push_back(fmt::to_string(fmt::join(sizes, "×")));
  }
  return std::string(trim(fmt::format("{} {}", op.dtype, fmt::join(parts, ", "))));
}

std::string_view pass_of(const OperatorTotal& op) { return pass_words(op.pass); }

}  // namespace gpuwhy
