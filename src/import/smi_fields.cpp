#include "import/smi_fields.hpp"

#include <fmt/core.h>

#include <span>

#include "base/text.hpp"

namespace gpuwhy::smi {
namespace {

using Unit = Metric::Unit;
using enum Metric::Unit;

constexpr Field property(std::string_view names, Unit unit, Reading Device::* member) {
  return {.names = names, .role = ColumnRole::number, .unit = unit, .property = member};
}

constexpr Field reason(std::string_view names, uint64_t bit) {
  return {.names = names, .role = ColumnRole::reason, .bit = bit};
}

/// As `nvidia-smi --help-query-gpu` lists them, with their aliases. Those of the metrics are in model/metrics.def.
constexpr Field kQueryFields[] = {
    {"timestamp time datetime", ColumnRole::timestamp},
    {"date", ColumnRole::date},
    {"index", ColumnRole::index},
    {"count", ColumnRole::count},
    {"name gpu.name", ColumnRole::name},
    {"uuid gpu.uuid", ColumnRole::uuid},
    {"pci.bus.id gpu.bus.id", ColumnRole::bus},
    {"serial gpu.serial pci.bus", ColumnRole::serial},
    {"hostname host node", ColumnRole::host},
    {"reasons.active", ColumnRole::reasons},
    property("memory.total", bytes, &Device::memory_bytes),
    property("compute.cap", none, &Device::compute_capability),
    property("clocks.max.sm", megahertz, &Device::max_sm_clock_mhz),
    property("power.default.limit", watts, &Device::default_power_limit_w),
    property("pcie.link.gen.max", none, &Device::max_pcie_generation),
    property("pcie.link.width.max", none, &Device::max_pcie_width),
    reason("reasons.gpu.idle", 0x1),
    reason("reasons.applications.clocks.setting", 0x2),
    reason("reasons.sw.power.cap", 0x4),
    reason("reasons.hw.slowdown", 0x8),
    reason("reasons.sync.boost", 0x10),
    reason("reasons.sw.thermal.slowdown", 0x20),
    reason("reasons.hw.thermal.slowdown", 0x40),
    reason("reasons.hw.power.brake.slowdown", 0x80),
};

constexpr Field kDmonFields[] = {{"gpu", ColumnRole::index}, reason("pviol", 0x4), reason("tviol", 0x20)};

/// `others`, and a field for each metric that has `names`.
std::vector<Field> with_metrics(std::span<const Field> others, std::string_view Metric::* names) {
  std::vector<Field> fields(others.begin(), others.end());
  for (const Metric& metric : gpu_metrics()) {
    bool fallback = false;
    for (const std::string_view aliases : split(metric.*names, "|")) {
      fields.push_back({aliases, ColumnRole::number, metric.unit, metric.column, nullptr, 0, fallback});
      fallback = true;
    }
  }
  return fields;
}

/// "memoryused" from "memory.used", "Memory_Used" or "memory used".
std::string plain_name(std::string_view label) {
  std::string name = lower_case(label);
  std::erase_if(name, [](char c) { return contains("#._- \"'*:", std::string_view(&c, 1)); });
  for (const std::string_view prefix : {"clockseventreasons", "clocksthrottlereasons"}) {
    if (name.starts_with(prefix)) name.replace(0, prefix.size(), "reasons");
  }
  return name;
}

const Field* find(std::span<const Field> fields, const std::string& name) {
  for (const Field& field : fields) {
    for (const std::string_view alias : split(field.names, " ")) {
      if (plain_name(alias) == name) return &field;
    }
  }
  return nullptr;
}

/// What one of `unit` is in the model's unit. Unknown for a unit of something else.
Reading size_of(Unit kind, std::string_view given) {
  constexpr double kMebi = 1 << 20;
  const std::string unit = lower_case(given);
  const auto is = [&](std::string_view one, std::string_view other) { return unit == one || unit == other; };
  switch (kind) {
    case percent: return unit.empty() || unit == "%" ? 1 : Reading();
    case celsius: return unit.empty() || unit.ends_with('c') ? 1 : Reading();
    // nvidia-smi writes MB for MiB.
    case bytes:
      return unit.empty() || is("mib", "mb") ? kMebi
             : is("gib", "gb")               ? kMebi * 1024
             : is("kib", "kb")               ? 1024
             : is("b", "bytes")              ? 1
                                             : Reading();
    case bytes_per_s: return unit.empty() || is("mb/s", "mib/s") ? kMebi : Reading();
    case megahertz: return unit.empty() || unit == "mhz" ? 1 : unit == "ghz" ? 1000 : Reading();
    case watts: return unit.empty() || unit == "w" ? 1 : unit == "mw" ? 0.001 : unit == "kw" ? 1000 : Reading();
    default: return unit.empty() || unit == "x" ? 1 : Reading();
  }
}

}  // namespace

std::vector<Column> columns_named(const logs::Cells& names) {
  static const std::vector<Field> query_fields = with_metrics(kQueryFields, &Metric::smi);
  static const std::vector<Field> dmon_fields = with_metrics(kDmonFields, &Metric::dmon);
  const bool dmon = std::ranges::any_of(names, [](std::string_view name) { return plain_name(name) == "gpu"; });
  std::vector<Column> columns;
  for (const std::string_view label : names) {
    const size_t bracket = label.find_first_of("[(");
    const std::string name = plain_name(label.substr(0, bracket));
    Column& column = columns.emplace_back(Column{find(query_fields, name), std::string(label)});
    if (column.field == nullptr && dmon) column.field = find(dmon_fields, name);
    if (bracket != std::string_view::npos)
      column.unit = trim(label.substr(bracket + 1, label.find_first_of("])", bracket) - bracket - 1));
  }
  return columns;
}

Reading read_number(const Column& column, std::string_view cell) {
  if (logs::is_unknown(cell)) return {};
  const Unit kind = column.field->unit;
  const bool in_giga =
      cell.find_first_of("Gg") != std::string::npos || column.unit.find_first_of("Gg") != std::string::npos;
  const bool whole = kind == bytes || kind == megahertz || kind == bytes_per_s;
  const auto [value, unit] = logs::parse_quantity(cell, kind == watts       ? logs::Digits::decimals
                                                        : whole && !in_giga ? logs::Digits::whole
                                                                            : logs::Digits::small);
  const Reading size = size_of(kind, unit.empty() ? column.unit : unit);
  if (!size) throw column.refusal(cell);
  if (kind == percent && unit.empty() && value > 0 && value < 1 && column.field->reading == &Sample::utilization_pct) {
    throw logs::Ambiguity(
        fmt::format("`{}` under {} could be a share of 1 or of 100, since nvidia-smi writes whole percentages. Save "
                    "the column with "
                    "its % signs",
                    cell, column.label));
  }
  return value * *size;
}

}  // namespace gpuwhy::smi
