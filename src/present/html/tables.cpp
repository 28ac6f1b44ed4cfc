// The tables below the timeline.
#include <unordered_map>

#include "model/names.hpp"
#include "present/busy_text.hpp"
#include "present/html/items.hpp"
#include "present/wording.hpp"

namespace gpuwhy::html {
namespace {

/// A program can give each of a million ranges its own name.
constexpr size_t kMostEntries = 5'000;

template <class Number>
Reading number(Number value) {
  return static_cast<double>(value);
}

template <class List>
const List& list_in(const DeviceReport& report, List TraceSummary::* list) {
  return (*report.trace).*list;
}

template <class List>
const List& list_in(const DeviceReport& report, List BusyTime::* list) {
  return report.busy.*list;
}

struct Lengths {
  uint64_t count = 0;
  Nanos total = 0;
  Nanos shortest = kForever;
  Nanos longest = 0;

  void add(Nanos length) { *this = {count + 1, total + length, std::min(shortest, length), std::max(longest, length)}; }
};

class Tables {
 public:
  explicit Tables(const Source& source) : source_(source), recording_(source.recording), diagnosis_(source.diagnosis) {
    for (const DeviceReport& report : source.diagnosis.devices) {
      if (report.trace && report.trace->span_ns > 0) traced_.push_back(&report);
    }
  }

  Table kernels() const;
  Table operators() const;
  Table copies() const;
  Table calls() const;
  Table ranges() const;
  Table gaps() const;
  Table lines() const;
  Table idle_lines() const;
  Table memory() const;

 private:
  /// With an entry for each of every GPU's `totals`, and a column for the GPU where there are several.
  template <class Totals, class Describe>
  Table from(Table table, Totals totals, Describe describe) const {
    const bool several = traced_.size() > 1;
    if (several) table.columns.insert(table.columns.begin() + 1, {"GPU"});
    for (const DeviceReport* report : traced_) {
      const auto& all = list_in(*report, totals);
      const size_t kept = std::min(all.size(), kMostEntries / traced_.size());
      table.left_out += all.size() - kept;
      for (size_t i = 0; i < kept; ++i) {
        Entry& entry = table.entries.emplace_back(describe(all[i], *report));
        entry.device = report->device;
        if (several) entry.cells.insert(entry.cells.begin() + 1, gpu_title(recording_, report->device));
      }
    }
    return table;
  }

  std::string line(FrameId where) const {
    return describe(recording_, where) + "   " + recording_.text(recording_.frames[where].source);
  }

  const Source& source_;
  const Recording& recording_;
  const Diagnosis& diagnosis_;
  std::vector<const DeviceReport*> traced_;
};

Table Tables::kernels() const {
  std::map<DeviceId, std::unordered_map<StringId, Lengths>> lengths;
  for (const Operation& operation : recording_.operations) {
    if (computes(operation)) lengths[operation.device][operation.name].add(operation.duration());
  }
  const std::vector<Column> columns{{"Kernel"},          {"Total", "time"}, {"Of busy", "share"},
                                    {"Runs", "count"},   {"Mean", "time"},  {"Shortest", "time"},
                                    {"Longest", "time"}, {"Grid"},          {"Block"}};
  return from({"Kernels", "operations", columns}, &TraceSummary::top_kernels,
              [&](const KernelTotal& total, const DeviceReport& report) {
                const Lengths& runs = lengths[report.device][total.name];
                const bool all_seen = runs.count >= total.count;
                const Shape& shape = recording_.shapes[total.shape];
                const bool shaped = recording_.shapes.has(total.shape);
                return Entry{{kernel_label(source_, total.name), number(total.total_ns),
                              std::min(ratio(total.total_ns, report.trace->busy_ns), 1.0), number(total.count),
                              ratio(total.total_ns, total.count), all_seen ? number(runs.shortest) : Reading(),
                              all_seen ? number(runs.longest) : Reading(), shaped ? grid_of(shape) : "n/a",
                              shaped ? block_of(shape) : "n/a"},
                             kernel_name(recording_, total.name)};
              });
}

Table Tables::operators() const {
  const std::vector<Column> columns{{"Operator"},         {"Pass"},
                                    {"Inputs"},           {"Total", "time"},
                                    {"Of busy", "share"}, {"Of limit", "share"},
                                    {"Calls", "count"},   {"Computes", "flops"},
                                    {"Moves", "rate"}};
  return from({"Operators", "", columns}, &BusyTime::operators,
              [&](const OperatorTotal& op, const DeviceReport& report) {
                const auto per_ns = [&](Reading amount) {
                  return op.gpu_ns > 0 ? *amount / static_cast<double>(op.gpu_ns) : Reading();
                };
                const std::string place = op.where != FrameId::none ? describe(recording_, op.where) : "";
                const std::string operands = operands_of(op);
                const auto joined = [](std::string_view first, const std::string& second) {
                  return std::string(first) + (first.empty() || second.empty() ? "" : " · ") + second;
                };
                return Entry{{joined(operator_label(op.name), op.module.empty() ? place : op.module),
                              std::string(pass_of(op)), operands.empty() ? "n/a" : operands, number(op.gpu_ns),
                              std::min(ratio(op.gpu_ns, report.trace->busy_ns), 1.0), per_ns(op.least_ns),
                              number(op.count), per_ns(*op.flops * kSecond), per_ns(*op.bytes * kSecond)},
                             joined(joined(op.name, op.module), place)};
              });
}

Table Tables::copies() const {
  const std::vector<Column> columns{
      {"Copy"},          {"Total", "time"},      {"Of busy", "share"}, {"Copies", "count"},
      {"Size", "bytes"}, {"Mean size", "bytes"}, {"Rate", "rate"}};
  return from({"Copies", "operations", columns}, &TraceSummary::copy_totals,
              [&](const CopyTotal& total, const DeviceReport& report) {
                const std::string name = copy_name(total.direction, total.host_memory);
                return Entry{{name, number(total.total_ns), std::min(ratio(total.total_ns, report.trace->busy_ns), 1.0),
                              number(total.count), total.bytes, ratio(*total.bytes, total.count),
                              total.total_ns > 0 ? ratio(*total.bytes * kSecond, total.total_ns) : Reading()},
                             name};
              });
}

Table Tables::calls() const {
  std::map<StringId, Lengths> lengths;
  for (const Call& call : recording_.calls) lengths[call.name].add(call.duration());
  Table table{
      "Calls",
      "calls",
      {{"Call"}, {"Total", "time"}, {"Calls", "count"}, {"Mean", "time"}, {"Shortest", "time"}, {"Longest", "time"}}};
  for (const auto& [id, all] : lengths) {
    const std::string& name = recording_.text(id);
    table.entries.push_back({{name, number(all.total), number(all.count), ratio(all.total, all.count),
                              number(all.shortest), number(all.longest)},
                             name});
  }
  return table;
}

Table Tables::ranges() const {
  const std::vector<Column> columns{
      {"Range"}, {"On the GPU", "time"}, {"On the host", "time"}, {"Times", "count"}, {"Mean on the host", "time"}};
  return from(
      {"Ranges", "ranges", columns}, &TraceSummary::range_totals, [&](const RangeTotal& total, const DeviceReport&) {
        const std::string& name = recording_.text(total.name);
        return Entry{
            {name, number(total.gpu_ns), number(total.host_ns), number(total.count), ratio(total.host_ns, total.count)},
            name};
      });
}

Table Tables::gaps() const {
  return from({"Longest gaps", "gaps", {{"Cause"}, {"Length", "time"}, {"At", "time"}}}, &TraceSummary::longest_gaps,
              [&, origin = recording_.origin()](const Gap& gap, const DeviceReport&) {
                return Entry{
                    .cells = {gap_place(recording_, gap), number(gap.time.length()), number(gap.time.start - origin)},
                    .time = gap.time};
              });
}

Table Tables::lines() const {
  const std::vector<Column> columns{
      {"Line that launched the work (sampled)"}, {"On the GPU", "time"}, {"Of busy", "share"}};
  return from(
      {"Lines", "", columns}, &TraceSummary::gpu_ns_by_line, [&](const LineTotal& total, const DeviceReport& report) {
        return Entry{{line(total.where), total.value, std::min(ratio(total.value, report.trace->busy_ns), 1.0)}};
      });
}

Table Tables::idle_lines() const {
  Table table{"Lines while idle", "", {{"Line that ran while samples show the GPU idle"}, {"GPU"}, {"Time", "time"}}};
  for (const DeviceReport& report : diagnosis_.devices) {
    for (const LineTotal& total : report.idle_ns_by_line)
      table.entries.push_back({{line(total.where), gpu_title(recording_, report.device), total.value}});
  }
  return table;
}

Table Tables::memory() const {
  Table table{"Memory",
              "",
              {{"Line that made the tensors at the peak"},
               {"Part"},
               {"Module"},
               {"GPU"},
               {"Size", "bytes"},
               {"Of peak", "share"}}};
  for (const ProcessReport& report : diagnosis_.processes) {
    if (!report.memory.live) continue;
    const LiveMemory& live = *report.memory.live;
    for (const MemoryHolder& holder : live.contents.holders) {
      table.entries.push_back({{holder.where != FrameId::none ? line(holder.where) : "n/a",
                                std::string(name_of(holder.part)), holder.module, gpu_title(recording_, live.device),
                                holder.bytes, std::min(ratio(holder.bytes, live.peak_bytes), 1.0)}});
    }
  }
  return table;
}

}  // namespace

std::vector<Table> tables(const Source& source) {
  const Tables maker(source);
  std::vector<Table> all{maker.kernels(), maker.operators(), maker.copies(),     maker.calls(), maker.ranges(),
                         maker.gaps(),    maker.lines(),     maker.idle_lines(), maker.memory()};
  std::erase_if(all, [](const Table& table) { return table.entries.empty(); });
  return all;
}

}  // namespace gpuwhy::html
