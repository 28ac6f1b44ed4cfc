#include "present/text_tables.hpp"

#include <fmt/format.h>

#include "analyze/account/processes.hpp"
#include "analyze/structure/stacks.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "model/names.hpp"
#include "present/busy_text.hpp"
#include "present/helper_text.hpp"
#include "present/kernel_labels.hpp"
#include "present/link_text.hpp"
#include "present/memory_text.hpp"
#include "present/wording.hpp"

namespace gpuwhy {
namespace {

constexpr size_t kMostRows = 30;

std::string label(std::string_view name) { return "  " + pad_right(name, 9); }

/// The last parts of a module's name tell most.
std::string end_of_path(std::string_view module) {
  constexpr size_t kLongestPath = 32;
  const size_t dot =
      module.size() > kLongestPath ? module.find('.', module.size() - kLongestPath) : std::string_view::npos;
  return dot != std::string_view::npos ? "…" + std::string(module.substr(dot + 1)) : std::string(module);
}

template <class Rows, class Format>
void add_table(std::vector<Table>& tables, std::vector<std::string> heading, const Rows& rows, Format format) {
  if (rows.empty()) return;
  Table& table = tables.emplace_back(Table{std::move(heading)});
  for (size_t i = 0; i < std::min(rows.size(), kMostRows); ++i) table.push_back(format(rows[i]));
}

/// Adds "name 12 unit" to `parts` where the reading is known.
void add_figure(std::vector<std::string>& parts, const char* pattern, Reading value) {
  if (value) parts.push_back(fmt::format(fmt::runtime(pattern), *value));
}

std::string power_figures(const SampleSummary& steady, const SampleSummary& whole) {
  std::vector<std::string> parts;
  add_figure(parts, "{:.0f} W", steady.power_w.mean);
  if (!parts.empty() && whole.power_limit_w.max) parts.back() += fmt::format(" of {:.0f}", *whole.power_limit_w.max);
  add_figure(parts, "{:.0f} MHz", steady.sm_clock_mhz.mean);
  add_figure(parts, "up to {:.0f} °C", whole.temperature_c.max);
  if (const double watt_hours = *whole.energy_used_j / 3600; watt_hours >= 999.5) {
    add_figure(parts, "{:.1f} kWh in all", watt_hours / 1000);
  } else {
    add_figure(parts, "{:.3g} Wh in all", watt_hours);
  }
  if (whole.throttled) {
    for (const auto& [reason, time] : *whole.throttled)
      parts.push_back(fmt::format("{} for {}", reason, time_of(time.length())));
  }
  return fmt::to_string(fmt::join(parts, ", "));
}

void put_process(Page& page, const Recording& recording, const ProcessReport& report, bool name_it) {
  const Process& process = recording.processes[report.process];
  if (name_it) {
    page.put(label("process"), Tone::faint)
        .put(fmt::format("{}{}  {}", process.pid, process.rank >= 0 ? fmt::format(", rank {}", process.rank) : "",
                         recording.text(process.command)))
        .end_line();
  }
  if (const std::string memory = memory_sentences(recording, report); !memory.empty())
    page.paragraph(label("memory"), memory);
  if (const std::string host = cpu_sentences(recording, report); !host.empty()) page.paragraph(label("CPU"), host);
}

void put_process(Page& page, const Recording& recording, const UnmatchedProcess& process) {
  page.put(label("process"), Tone::faint).put(fmt::format("{}  {}", process.driver_pid, kUnmatchedProcess)).end_line();
  if (process.peak_sampled_bytes)
    page.paragraph(label("memory"), memory_sentences(recording, {.peak_sampled_bytes = process.peak_sampled_bytes}));
}

}  // namespace

std::vector<Table> device_tables(const Recording& recording, const DeviceReport& report, size_t width) {
  using Row = std::vector<std::string>;
  const TraceSummary& trace = *report.trace;
  const auto share = [&](auto time) { return format_share(std::min(ratio(time, trace.busy_ns), 1.0)); };
  std::vector<Table> tables;
  add_table(tables, {"of busy", "of limit", "operator"}, report.busy.operators, [&](const OperatorTotal& op) {
    const std::string_view name = operator_label(op.name);
    const std::string place =
        op.module.empty() && op.where != FrameId::none ? describe(recording, op.where) : end_of_path(op.module);
    return Row{share(op.gpu_ns), op.least_ns ? format_share(ratio(*op.least_ns, op.gpu_ns)) : "n/a",
               std::string(trim(fmt::format("{}, {}  {}  {}", name, pass_of(op), place, operands_of(op))))};
  });
  add_table(tables, {"of busy", "time", "runs", "kernel"}, trace.top_kernels, [&](const KernelTotal& total) {
    return Row{share(total.total_ns), time_of(total.total_ns), format_count(total.count), recording.text(total.name)};
  });
  if (!trace.top_kernels.empty()) KernelLabels(recording, {&report, 1}).label_last_column(tables.back(), width);
  add_table(tables, {"of busy", "time", "size", "rate", "copies"}, trace.copy_totals, [&](const CopyTotal& total) {
    const std::string memory =
        total.host_memory == MemoryKind::unknown ? "" : fmt::format(", {}", name_of(total.host_memory));
    return Row{share(total.total_ns), time_of(total.total_ns), total.bytes ? format_bytes(*total.bytes) : "n/a",
               total.bytes ? format_rate(ratio(*total.bytes * kSecond, total.total_ns)) : "n/a",
               fmt::format("{} {}{}", format_count(total.count), name_of(total.direction), memory)};
  });
  add_table(tables, {"on GPU", "on host", "times", "range"}, trace.range_totals, [&](const RangeTotal& total) {
    return Row{time_of(total.gpu_ns), time_of(total.host_ns), format_count(total.count), recording.text(total.name)};
  });
  add_table(tables, {"gap", "at", "cause of the longest gaps"}, trace.longest_gaps,
            [&, origin = recording.origin()](const Gap& gap) {
              return Row{time_of(gap.time.length()), fmt::format("{:.3f} s", ratio(gap.time.start - origin, kSecond)),
                         gap_place(recording, gap)};
            });
  add_table(tables, {"of busy", "line that launched it (sampled)"}, trace.gpu_ns_by_line, [&](const LineTotal& total) {
    return Row{share(total.value),
               describe(recording, total.where) + "  " + recording.text(recording.frames[total.where].source)};
  });
  return tables;
}

void put_device_figures(Page& page, const Recording& recording, const DeviceReport& report) {
  const SampleSummary& samples = report.steady_samples.count > 0 ? report.steady_samples : report.samples;
  std::vector<std::string> parts;
  add_figure(parts, "utilization {:.0f}%", samples.utilization_pct.mean);
  add_figure(parts, "multiprocessors {:.0f}%", samples.sm_active_pct.mean);
  add_figure(parts, "tensor cores {:.0f}%", samples.tensor_active_pct.mean);
  add_figure(parts, "memory bandwidth {:.0f}%", samples.dram_active_pct.mean);
  if (!report.trace && samples.memory_used_bytes.max) {
    const Reading total = recording.devices[report.device].memory_bytes;
    parts.push_back("memory up to " + format_bytes(*samples.memory_used_bytes.max) +
                    (total ? " of " + format_bytes(*total) : "") +
                    (recording.devices[report.device].shares_memory ? " shared with the host" : ""));
  }
  constexpr double kNotableRate = 500e6;
  if (const double rate = *samples.pcie_rx_bytes_per_s.mean + *samples.pcie_tx_bytes_per_s.mean; rate >= kNotableRate) {
    parts.push_back("PCIe " + format_rate(rate));
  }
  if (!parts.empty()) page.paragraph(label("activity"), fmt::to_string(fmt::join(parts, ", ")));
  const std::string kinds = kinds_sentence(report.busy);
  const std::pair<const char*, std::string> work[] = {
      {"FLOPs", flops_sentence(report.busy)},
      {"kernels", kinds.empty() ? kernel_names_sentence(recording, report) : kinds},
      {"passes", passes_sentence(report.busy)},
      {"modules", modules_sentence(report.busy)}};
  for (const auto& [name, sentence] : work) {
    if (!sentence.empty()) page.paragraph(label(name), sentence);
  }
  if (const std::string power = power_figures(samples, report.samples); !power.empty())
    page.paragraph(label("power"), power);
  if (const std::string links = link_sentences(recording, report); !links.empty())
    page.paragraph(label("links"), links);
  if (const std::string tracing = report.trace ? tracing_sentences(recording, *report.trace) : ""; !tracing.empty())
    page.paragraph(label("traced"), tracing);
}

void put_process_figures(Page& page, const Recording& recording, const Diagnosis& diagnosis, size_t most) {
  const auto [main, helpers] = split_helpers(recording, diagnosis.processes);
  for (const ProcessReport* report : std::span(main).first(std::min(main.size(), most)))
    put_process(page, recording, *report, main.size() + diagnosis.unmatched.size() > 1);
  if (!helpers.empty()) {
    page.put(label("helpers"), Tone::faint)
        .put(helpers_sentence(helpers))
        .put("  " + helpers_command(recording, helpers), Tone::faint)
        .end_line();
  }
  for (const UnmatchedProcess& process :
       std::span(diagnosis.unmatched).first(std::min(diagnosis.unmatched.size(), most)))
    put_process(page, recording, process);
}

}  // namespace gpuwhy
