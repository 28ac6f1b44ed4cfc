#include "analyze/comparison.hpp"

#include <fmt/core.h>

#include <set>
#include <unordered_map>

#include "analyze/statistics.hpp"
#include "analyze/thresholds.hpp"
#include "base/text.hpp"
#include "model/names.hpp"

namespace gpuwhy {
namespace {

using Side = Reading Change::*;
constexpr std::array<Side, 2> kSides = {&Change::before, &Change::after};
constexpr std::array<const char*, 2> kLetters = {"A", "B"};

bool worked(const DeviceReport& report) { return report.trace && report.trace->span_ns > 0; }

std::vector<const DeviceReport*> devices_to_compare(const Diagnosis& diagnosis) {
  const bool any_worked = std::ranges::any_of(diagnosis.devices, worked);
  std::vector<const DeviceReport*> reports;
  for (const DeviceReport& report : diagnosis.devices) {
    if (any_worked ? worked(report) : report.samples.count > 0) reports.push_back(&report);
  }
  return reports;
}

std::vector<Interval> whole_steps(const DeviceReport& report) {
  std::vector<Interval> steps;
  if (!worked(report) || !report.trace->steps) return steps;
  const std::vector<Nanos>& starts = report.trace->steps->starts;
  for (size_t i = 1; i < starts.size(); ++i) {
    const Interval step{starts[i - 1], starts[i]};
    if (step.length() > 0 && report.trace->traced.overlap(step) == step.length()) steps.push_back(step);
  }
  return steps;
}

/// The square of the standard error of the steps' mean length.
Reading variance_of_mean(const std::vector<Interval>& steps, double mean) {
  if (steps.size() < limits::kRecurring) return {};
  double squares = 0;
  for (const Interval step : steps) squares += std::pow(static_cast<double>(step.length()) - mean, 2);
  return squares / static_cast<double>(steps.size() * (steps.size() - 1));
}

std::string copy_name(const Operation& operation) {
  if (operation.kind == OperationKind::memset) return "memset";
  const MemoryKind host = operation.direction == Direction::to_device ? operation.source : operation.destination;
  return operation.crosses_link() && host != MemoryKind::unknown
             ? fmt::format("{}, {}", name_of(operation.direction), name_of(host))
             : std::string(name_of(operation.direction));
}

/// Fills in one GPU's comparison, a side at a time.
class DeviceComparer {
 public:
  explicit DeviceComparer(Basis basis) : result_{.basis = basis} {}

  void measure(size_t which, const Recording& recording, const DeviceReport& report);
  DeviceComparison finish();

 private:
  void measure_work(Side side, const Recording& recording, DeviceId device, const IntervalSet& time, double scale);

  DeviceComparison result_;
  double variance_ = 0;
  std::map<Cause, Change> idle_;
  std::map<std::string, WorkChange> kernels_;
  std::map<std::string, WorkChange> copies_;
};

void DeviceComparer::measure_work(Side side, const Recording& recording, DeviceId device, const IntervalSet& time,
                                  double scale) {
  const auto add = [&](Change& change, double amount) { change.*side = *(change.*side) + (amount * scale); };
  std::unordered_map<StringId, WorkChange*> named;
  result_.operations.*side = 0;
  for (const Operation& operation : recording.operations) {
    if (operation.device != device) continue;
    const bool starts_inside = time.contains(operation.start);
    const Nanos inside = time.overlap(when(operation));
    if (!starts_inside && inside == 0) continue;
    const bool moves = operation.kind == OperationKind::copy || operation.kind == OperationKind::memset;
    // One tool gives a kernel's symbol, and another its demangled name.
    if (!moves && !named.contains(operation.name))
      named[operation.name] = &kernels_[demangle(recording.text(operation.name))];
    WorkChange& work = moves ? copies_[copy_name(operation)] : *named[operation.name];
    add(work.time_ns, static_cast<double>(inside));
    if (!starts_inside) continue;
    add(work.count, 1);
    add(result_.operations, 1);
    if (moves) add(work.bytes, *operation.bytes);
  }
}

void DeviceComparer::measure(size_t which, const Recording& recording, const DeviceReport& report) {
  const Side side = kSides[which];
  result_.devices[which] = report.device;
  result_.utilization_pct.*side = report.steady_samples.utilization_pct.mean;
  result_.power_w.*side = report.steady_samples.power_w.mean;
  result_.memory_used_max_bytes.*side = report.samples.memory_used_bytes.max;
  if (result_.basis == Basis::samples) return;

  const TraceSummary& trace = *report.trace;
  const double untraced = 1 - ratio(trace.graph_tracing_ns, trace.steady_ns + trace.graph_tracing_ns);
  IntervalSet time;
  double scale = 0;
  if (result_.basis == Basis::step) {
    const std::vector<Interval> steps = whole_steps(report);
    time = IntervalSet(steps);
    scale = ratio(untraced, steps.size());
    result_.steps.*side = static_cast<double>(steps.size());
    result_.median_ns.*side = static_cast<double>(trace.steps->median_ns);
    variance_ += untraced * untraced * *variance_of_mean(steps, ratio(time.length(), steps.size()));
  } else {
    // What was traced stands for the time between the windows too.
    const Interval all = trace.busy.empty()
                             ? trace.steady
                             : Interval{trace.busy.intervals().front().start, trace.busy.intervals().back().end};
    time = trace.traced.intersect(IntervalSet({all}));
    scale = ratio(all.length(), time.length());
  }
  result_.time_ns.*side = static_cast<double>(time.length()) * scale;
  result_.busy_ns.*side = static_cast<double>(trace.busy.intersect(time).length()) * scale;
  for (const IdlePiece& piece : trace.idle) {
    const Nanos inside = time.overlap(when(piece));
    if (inside == 0) continue;
    Reading& total = idle_.try_emplace(piece.cause, Change{0, 0}).first->second.*side;
    total = *total + (static_cast<double>(inside) * scale);
  }
  measure_work(side, recording, report.device, time, scale);
}

std::vector<WorkChange> most_changed_first(const std::map<std::string, WorkChange>& by_name) {
  std::vector<WorkChange> changes;
  for (const auto& [name, change] : by_name) changes.emplace_back(change).name = name;
  std::ranges::stable_sort(changes, std::greater<>(),
                           [](const WorkChange& change) { return std::abs(change.time_ns.difference()); });
  return changes;
}

DeviceComparison DeviceComparer::finish() {
  if (result_.basis == Basis::step) result_.noise_ns = 2 * std::sqrt(variance_);
  result_.idle_ns.assign(idle_.begin(), idle_.end());
  std::ranges::stable_sort(result_.idle_ns, std::greater<>(),
                           [](const auto& entry) { return std::abs(entry.second.difference()); });
  result_.kernels = most_changed_first(kernels_);
  result_.copies = most_changed_first(copies_);
  return std::move(result_);
}

class Comparer {
 public:
  Comparer(const Diagnosed& before, const Diagnosed& after) : sides_{&before, &after} {}

  Comparison run();

 private:
  void compare_devices();
  void compare_pair(std::array<const DeviceReport*, 2> reports);
  void compare_memory();
  void compare_findings();
  void remark(const Statement& statement);

  std::array<const Diagnosed*, 2> sides_;
  Comparison result_;
};

void Comparer::remark(const Statement& statement) {
  if (std::ranges::count(result_.remarks, statement) == 0) result_.remarks.push_back(statement);
}

void Comparer::compare_pair(std::array<const DeviceReport*, 2> reports) {
  const auto lacks = [&](const char* name, auto has) {
    const bool first = has(*reports[0]);
    const bool second = has(*reports[1]);
    if (!first || !second) remark(Statement(name).text("side", first ? "B" : second ? "A" : ""));
    return !first || !second;
  };
  const auto has_steps = [](const DeviceReport& report) { return !whole_steps(report).empty(); };
  DeviceComparer comparer(lacks("diff.no-trace", worked)      ? Basis::samples
                          : lacks("diff.no-steps", has_steps) ? Basis::whole
                                                              : Basis::step);
  std::array<std::string, 2> names;
  for (size_t i = 0; i < 2; ++i) {
    const Recording& recording = sides_[i]->recording;
    comparer.measure(i, recording, *reports[i]);
    names[i] = recording.text(recording.devices[reports[i]->device].name);
  }
  const DeviceComparison& device = result_.devices.emplace_back(comparer.finish());
  if (!names[0].empty() && !names[1].empty() && names[0] != names[1])
    remark(Statement("diff.other-gpu").text("a", names[0]).text("b", names[1]));

  // A step that was found, not marked, can be two of the program's in one recording and one in the other.
  constexpr double kManyMore = 1.8;
  const double factor = 1 + device.operations.relative().value_or(0);
  if (device.basis == Basis::step && (factor > kManyMore || factor < 1 / kManyMore)) {
    remark(Statement("diff.other-step").number("a", device.operations.before).number("b", device.operations.after));
  }
}

/// In order, since a scheduler gives a job other GPUs each time.
void Comparer::compare_devices() {
  const auto before = devices_to_compare(sides_[0]->diagnosis);
  const auto after = devices_to_compare(sides_[1]->diagnosis);
  for (size_t i = 0; i < std::min(before.size(), after.size()); ++i) compare_pair({before[i], after[i]});
  if (before.size() != after.size()) {
    remark(Statement("diff.gpu-count").count("a", before.size()).count("b", after.size()));
  }
}

void Comparer::compare_memory() {
  for (size_t i = 0; i < 2; ++i) {
    Reading& most = result_.peak_allocated_bytes.*kSides[i];
    for (const ProcessReport& process : sides_[i]->diagnosis.processes) {
      const auto peak = process.peak_allocated_bytes ? process.peak_allocated_bytes : process.peak_lower_bound_bytes;
      if (!peak) continue;
      most = std::max(most.value_or(0), static_cast<double>(*peak));
      result_.peak_is_lower_bound |= !process.peak_allocated_bytes;
    }
  }
}

void Comparer::compare_findings() {
  std::array<std::set<Cause>, 2> causes;
  for (size_t i = 0; i < 2; ++i) {
    for (const Finding& finding : sides_[i]->diagnosis.findings) causes[i].insert(finding.cause);
  }
  std::ranges::set_difference(causes[0], causes[1], std::back_inserter(result_.findings_gone));
  std::ranges::set_difference(causes[1], causes[0], std::back_inserter(result_.findings_new));
}

Comparison Comparer::run() {
  compare_devices();
  compare_memory();
  compare_findings();
  std::array<std::string_view, 2> tools;
  for (size_t i = 0; i < 2; ++i) {
    const std::string_view source = sides_[i]->recording.fact(FactKey::source).value_or("");
    tools[i] = source.starts_with("gpuwhy") ? "gpuwhy" : source;
    for (const auto& [name, count] : sides_[i]->diagnosis.losses)
      remark(Statement("diff.loss").text("side", kLetters[i]).text("loss", name));
  }
  if (tools[0] != tools[1]) remark(Statement("diff.other-tool").text("a", tools[0]).text("b", tools[1]));
  return std::move(result_);
}

}  // namespace

const DeviceComparison* Comparison::worst() const {
  const DeviceComparison* worst = nullptr;
  for (const DeviceComparison& device : devices) {
    const Reading growth = device.time_ns.relative();
    if (growth && (worst == nullptr || *growth > *worst->time_ns.relative())) worst = &device;
  }
  return worst;
}

Comparison compare(const Diagnosed& before, const Diagnosed& after) { return Comparer(before, after).run(); }

}  // namespace gpuwhy
