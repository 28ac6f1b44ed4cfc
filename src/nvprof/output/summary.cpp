#include <fmt/core.h>

#include <numeric>
#include <set>
#include <span>
#include <utility>

#include "nvprof/output/table.hpp"
#include "nvprof/output/tally.hpp"
#include "present/csv_cell.hpp"

namespace gpuwhy::nvprof {
namespace {

using Totals = std::span<const Total>;

class SummaryTable {
 public:
  /// `leading` decides the units. With `nested`, launches by kernels have a column of their own.
  SummaryTable(Printer& out, Totals leading, bool nested)
      : table_(out, columns(leading, nested)), csv_(out.options.csv), nested_(nested) {}

  void add(std::string_view type, Totals totals) {
    const double all = std::accumulate(totals.begin(), totals.end(), 0.0,
                                       [](double sum, const Total& total) { return sum + total.sum; });
    for (std::string label = std::string(type) + (csv_ || type.ends_with(':') ? "" : ":");
         const Total& total : totals) {
      table_.text(label).quantity(all > 0 ? total.sum / all * 100 : 0).quantity(total.sum);
      table_.integer(total.count - (nested_ ? total.from_device : 0));
      if (nested_) total.is_kernel ? table_.integer(total.from_device) : table_.blank();
      table_.quantity(total.mean()).quantity(total.least).quantity(total.most).text(total.name).end_row();
      if (!csv_) label.clear();
    }
  }

 private:
  static std::vector<Column> columns(Totals leading, bool nested) {
    const auto time = [&](std::string_view title, auto value) {
      Column column{title, 8, Measure::time};
      for (const Total& total : leading) column.largest = std::max(column.largest, std::invoke(value, total));
      return column;
    };
    std::vector<Column> all{{"Type", 16}, {"Time(%)", 7, Measure::percent}, time("Time", &Total::sum)};
    if (nested) all.insert(all.end(), {{"Calls (host)", 12}, {"Calls (device)", 14}});
    if (!nested) all.push_back({"Calls", 8});
    all.insert(all.end(),
               {time("Avg", &Total::mean), time("Min", &Total::least), time("Max", &Total::most), {"Name", 4}});
    return all;
  }

  Table table_;
  bool csv_;
  bool nested_;
};

void print_totals(Printer& out, const Tally& tally, bool with_calls) {
  const std::vector<Total> work = out.options.gpu_summary ? tally.work() : std::vector<Total>();
  const std::vector<Total> calls = with_calls ? tally.calls() : std::vector<Total>();
  if (out.options.gpu_summary && work.empty()) out.line("No kernels were profiled.");
  if (!work.empty() || !calls.empty()) {
    SummaryTable table(out, work.empty() ? calls : work, std::ranges::any_of(work, &Total::from_device));
    table.add("GPU activities", work);
    table.add("API calls", calls);
  }
  if (with_calls && calls.empty()) out.line("No API activities were profiled.");
}

/// The summary of "system profiling", for one device or all.
void print_sensors(Printer& out, std::optional<uint32_t> only = {}) {
  constexpr std::string_view kNames[] = {"SM Clock (MHz)", "Memory Clock (MHz)", "Temperature (C)", "Power (mW)",
                                         "Fan (%)"};
  std::map<uint32_t, std::map<size_t, Total>> devices;
  for (const Sensor& sensor : out.profile.sensors) {
    if (only && sensor.device != *only) continue;
    const bool clocks = sensor.kind == SensorKind::clocks;
    if (clocks) devices[sensor.device][0].add(sensor.values[0]);
    devices[sensor.device][static_cast<size_t>(sensor.kind)].add(sensor.values[clocks ? 1 : 0]);
  }
  if (devices.empty()) return;
  const bool csv = out.options.csv;
  out.line();
  out.message("System profiling result:");
  if (csv) out.line(R"("","Device","Count","Avg","Min","Max")");
  for (const auto& [device, totals] : devices) {
    if (!csv) {
      out.line(fmt::format("Device \"{}\"", out.device(device)));
      out.line("                         Count         Avg         Min         Max");
    }
    for (const auto& [name, total] : totals) {
      const double mean = total.sum / static_cast<double>(total.count);
      out.line(csv ? fmt::format(R"("{}",{},{},{:.6f},{:.6f},{:.6f})", kNames[name], csv_cell(out.device(device), true),
                                 total.count, mean, total.least, total.most)
                   : fmt::format("{:>20}{:10}{:12.2f}{:12.2f}{:12.2f}", kNames[name], total.count, mean, total.least,
                                 total.most));
    }
  }
}

void print_each_gpu(Printer& out) {
  std::set<uint32_t> devices;
  for (const auto& [ordinal, device] : out.profile.devices) devices.insert(ordinal);
  for (const Work& work : out.profile.work) devices.insert(work.place.device);
  for (const uint32_t device : devices) {
    out.line();
    out.message(fmt::format("Device \"{}\"", out.device(device)));
    Tally tally(out);
    for (const Work& work : out.profile.work) {
      if (work.place.device == device) tally.add(work);
    }
    print_totals(out, tally, false);
    print_sensors(out, device);
    print_paging(out, device);
  }
}

/// Sums up each NVTX range with the work that its thread launched in it.
class RangeSummary {
 public:
  explicit RangeSummary(Printer& out) : out_(out) {
    for (const Work& work : out.profile.work) launched_[work.correlation].push_back(&work);
    for (const ApiCall& call : out.profile.calls) {
      if (launched_.contains(call.correlation)) launches_[call.thread].push_back(&call);
    }
    for (auto& [thread, calls] : launches_) std::ranges::stable_sort(calls, {}, &ApiCall::start);
  }

  void print(const std::vector<Range>& ranges) {
    std::map<std::pair<ThreadId, std::string>, std::vector<Range>> groups;
    for (const Range& range : ranges) groups[{range.thread, group_key(range)}].push_back(range);
    std::optional<Range> previous;
    for (auto& [key, group] : groups) {
      const Range first = group.front();
      std::ranges::sort(group, {}, &Range::start);
      print_heading(first, std::exchange(previous, first));
      print_group(first, group);
    }
  }

 private:
  /// nvprof sorts and tells apart ranges by the start of their domain and name, and puts the unnamed last.
  std::string group_key(const Range& range) const {
    const auto part = [&](StringId id) {
      return id == StringId::none ? "zzzzzzzzy" : std::string_view(out_.profile.text(id));
    };
    return fmt::format("{}--{}", part(range.domain), part(range.name)).substr(0, kShortName);
  }

  void print_heading(const Range& range, const std::optional<Range>& previous) {
    const bool new_thread = !previous || previous->thread != range.thread;
    if (new_thread) {
      const auto name = out_.profile.thread_names.find(range.thread);
      out_.message(fmt::format(
          "  Thread \"{}\" (id = {})",
          out_.text_or_unnamed(name != out_.profile.thread_names.end() ? name->second : StringId{}), range.thread));
    }
    if (new_thread || previous->domain != range.domain) {
      out_.message(fmt::format("    Domain \"{}\"", out_.text_or_unnamed(range.domain)));
    }
    out_.message(fmt::format("      Range \"{}\"", out_.text_or_unnamed(range.name)));
  }

  /// nvprof counts only the last operation of a call. For a graph that would hide nearly all of its work.
  void add_launch(Tally& tally, const ApiCall& call) {
    const std::vector<const Work*>& launched = launched_[call.correlation];
    tally.add(call);
    if (!out_.profile.text(call.name).ends_with("GraphLaunch")) return tally.add(*launched.back());
    for (const Work* work : launched) tally.add(*work);
  }

  void print_group(const Range& first, std::span<const Range> ranges) {
    const std::vector<const ApiCall*>& launches = launches_[first.thread];
    Total whole{.name = first.name != StringId::none ? out_.symbol(first.name) : out_.text_or_unnamed(first.name)};
    std::vector<const ApiCall*> inside;
    auto next = launches.begin();  // Ranges of one name can nest, and a call counts once.
    for (const Range& range : ranges) {
      whole.add(static_cast<double>(range.end - range.start));
      next = std::ranges::lower_bound(next, launches.end(), range.start, {}, &ApiCall::start);
      for (; next != launches.end() && (*next)->start <= range.end; ++next) inside.push_back(*next);
    }
    std::ranges::sort(inside);  // In the order of the database, which decides ties.
    Tally tally(out_);
    for (const ApiCall* call : inside) add_launch(tally, *call);

    const PrintOptions& options = out_.options;
    const std::vector<Total> work = options.gpu_summary ? tally.work() : std::vector<Total>();
    const std::vector<Total> calls = options.api_summary ? tally.calls() : std::vector<Total>();
    SummaryTable table(out_, work, false);
    table.add("Range:", {&whole, 1});
    table.add("GPU activities", work);
    if (options.gpu_summary && work.empty()) out_.line("No kernels were profiled in this range.");
    table.add("API calls", calls);
    if (options.api_summary && calls.empty()) out_.line("No API activities were profiled in this range.");
    out_.line();
  }

  Printer& out_;
  std::unordered_map<uint32_t, std::vector<const Work*>> launched_;
  std::unordered_map<ThreadId, std::vector<const ApiCall*>> launches_;
};

void print_ranges(Printer& out) {
  if (out.profile.markers.empty()) return;
  const MatchedRanges matched = match_ranges(out.profile);
  if (!matched.ranges.empty() || std::ranges::count(out.profile.markers, MarkerKind::mark, &Marker::kind) > 0) {
    out.line();
    out.message("NVTX result:");
  }
  if (matched.unmatched > 0) out.warning(fmt::format("Found {} invalid range marker(s)", matched.unmatched));
  RangeSummary(out).print(matched.ranges);
}

}  // namespace

void print_summary(Printer& out) {
  if (out.options.per_gpu) {
    if (out.options.gpu_summary) print_each_gpu(out);
    return;
  }
  Tally tally(out);
  for (const Work& work : out.profile.work) tally.add(work);
  for (const ApiCall& call : out.profile.calls) tally.add(call);
  print_totals(out, tally, out.options.api_summary);
  if (out.options.gpu_summary) {
    print_sensors(out);
    print_paging(out);
  }
  print_ranges(out);
}

}  // namespace gpuwhy::nvprof
