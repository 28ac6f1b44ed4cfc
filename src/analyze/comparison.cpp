#include "analyze/comparison.hpp"

#include <fmt/core.h>

#include <set>
#include <unordered_map>

#include "analyze/compare/jobs.hpp"
#include "analyze/compare/operators.hpp"
#include "analyze/compare/whole_steps.hpp"
#include "analyze/statistics.hpp"
#include "analyze/thresholds.hpp"
#include "base/text.hpp"
#include "model/names.hpp"

namespace gpuwhy {
namespace {

bool worked(const DeviceReport& report) { return report.trace && report.trace->span_ns > 0; }

std::vector<const DeviceReport*> devices_to_compare(const Diagnosis& diagnosis) {
  const bool any_worked = std::ranges::any_of(diagnosis.devices, worked);
  std::vector<const DeviceReport*> reports;
  for (const DeviceReport& report : diagnosis.devices) {
    if (any_worked ? worked(report) : report.samples.count > 0) reports.push_back(&report);
  }
  return reports;
}

/// A GPU's own steps are those of the phase with steps that takes most time. For another loop, that loop's serve.
WholeSteps whole_steps(const Diagnosed& side, const DeviceReport& report, const Phase* loop) {
  if (loop == nullptr || !worked(report) || !report.trace->steps) return {};
  const Steps& steps = report.trace->steps_phase == loop->name ? *report.trace->steps : *loop->steps;
  return {side.recording, *report.trace, steps, *loop};
}

/// From the first operation to the last, less imports and compiling that happen once.
IntervalSet all_work(const Diagnosis& diagnosis, const TraceSummary& trace) {
  const IntervalSet all(
      {trace.busy.empty() ? trace.steady : Interval{trace.busy.begin()->start, trace.busy.intervals().back().end}});
  IntervalSet rest = all;
  for (const Phase& phase : diagnosis.phases) {
    if (!phase.steady && (phase.kind == PhaseKind::import || phase.kind == PhaseKind::compile))
      rest = rest.subtract(phase.time);
  }
  return trace.busy.intersect(rest).empty() ? all : rest;
}

/// The square of the standard error of the steps' mean length.
Reading variance_of_mean(const WholeSteps& steps) {
  const size_t count = steps.lengths.size();
  if (count < limits::kRecurring) return {};
  double squares = 0;
  for (const Nanos length : steps.lengths) squares += std::pow(static_cast<double>(length) - steps.mean_ns(), 2);
  return squares * steps.untraced * steps.untraced / static_cast<double>(count * (count - 1));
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
  DeviceComparer(Basis basis, std::array<bool, 2> has_operators)
      : result_{.basis = basis, .has_operators = has_operators} {}

  /// `whole` is that side's recording as one segment. It is made when first needed.
  void measure(size_t side, const Diagnosed& diagnosed, const DeviceReport& report, const WholeSteps& steps,
               std::optional<Segment>& whole);
  DeviceComparison finish();

 private:
  void measure_work(size_t side, const Recording& recording, DeviceId device, const IntervalSet& time, double scale);

  DeviceComparison result_;
  double variance_ = 0;
  std::map<Cause, Change> idle_;
  std::map<std::string, WorkChange> kernels_;
  std::map<std::string, WorkChange> copies_;
  OperatorComparer operators_;
};

void DeviceComparer::measure_work(size_t side, const Recording& recording, DeviceId device, const IntervalSet& time,
                                  double scale) {
  const auto add = [&](Change& change, double amount) { change[side] = *change[side] + (amount * scale); };
  std::unordered_map<StringId, WorkChange*> named;
  result_.operations[side] = 0;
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

void DeviceComparer::measure(size_t side, const Diagnosed& diagnosed, const DeviceReport& report,
                             const WholeSteps& steps, std::optional<Segment>& whole) {
  result_.devices[side] = report.device;
  result_.utilization_pct[side] = report.steady_samples.utilization_pct.mean;
  result_.power_w[side] = report.steady_samples.power_w.mean;
  result_.memory_used_max_bytes[side] = report.samples.memory_used_bytes.max;
  if (result_.basis == Basis::samples) return;

  const TraceSummary& trace = *report.trace;
  IntervalSet time;
  double scale = 0;
  if (result_.basis == Basis::step) {
    time = steps.time;
    scale = ratio(steps.untraced, steps.lengths.size());
    result_.steps[side] = static_cast<double>(steps.lengths.size());
    result_.median_ns[side] = static_cast<double>(steps.median_ns);
    variance_ += *variance_of_mean(steps);
  } else {
    // What was traced stands for the time between the windows too.
    const IntervalSet all = all_work(diagnosed.diagnosis, trace);
    time = trace.traced.intersect(all);
    scale = ratio(all.length(), time.length());
  }
  result_.time_ns[side] = static_cast<double>(time.length()) * scale;
  result_.busy_ns[side] = static_cast<double>(trace.busy.intersect(time).length()) * scale;
  for (const IdlePiece& piece : trace.idle) {
    const Nanos inside = time.overlap(when(piece));
    if (inside == 0) continue;
    Reading& total = idle_.try_emplace(piece.cause, Change{0, 0}).first->second[side];
    total = *total + (static_cast<double>(inside) * scale);
  }
  measure_work(side, diagnosed.recording, report.device, time, scale);
  if (result_.has_operators[0] && result_.has_operators[1])
    operators_.measure(side, whole ? *whole : whole.emplace(diagnosed.recording), report.device, time, scale);
}

template <class Row>
std::vector<Row> most_changed_first(std::vector<Row> changes) {
  return largest_first(std::move(changes), [](const Row& change) { return std::abs(change.time_ns.difference()); });
}

std::vector<WorkChange> with_names(const std::map<std::string, WorkChange>& by_name) {
  std::vector<WorkChange> changes;
  for (const auto& [name, change] : by_name) changes.emplace_back(change).name = name;
  return changes;
}

DeviceComparison DeviceComparer::finish() {
  if (result_.basis == Basis::step) result_.noise_ns = 2 * std::sqrt(variance_);
  result_.idle_ns.assign(idle_.begin(), idle_.end());
  std::ranges::stable_sort(result_.idle_ns, std::greater<>(),
                           [](const auto& entry) { return std::abs(entry.second.difference()); });
  result_.kernels = most_changed_first(with_names(kernels_));
  result_.copies = most_changed_first(with_names(copies_));
  result_.operators = most_changed_first(operators_.operators());
  result_.modules = most_changed_first(operators_.modules());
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
  std::array<std::optional<Segment>, 2> wholes_;
  Comparison result_;
};

void Comparer::remark(const Statement& statement) {
  if (std::ranges::count(result_.remarks, statement) == 0) result_.remarks.push_back(statement);
}

void Comparer::compare_pair(std::array<const DeviceReport*, 2> reports) {
  const auto lacks = [&](const char* name, bool first, bool second) {
    if (!first || !second) remark(Statement(name).text("side", first ? "B" : second ? "A" : ""));
    return !first || !second;
  };
  const JobComparison& job = result_.job;
  std::array<WholeSteps, 2> steps;
  std::array<bool, 2> has_steps{};
  for (size_t i = 0; i < 2; ++i) {
    steps[i] = whole_steps(*sides_[i], *reports[i], job.loop ? job.phases[*job.loop].phases[i] : nullptr);
    has_steps[i] = job.loop ? !steps[i].lengths.empty() : worked(*reports[i]) && reports[i]->trace->steps;
  }
  const Basis basis = lacks("diff.no-trace", worked(*reports[0]), worked(*reports[1]))  ? Basis::samples
                      : lacks("diff.no-steps", has_steps[0], has_steps[1]) || !job.loop ? Basis::whole
                                                                                        : Basis::step;
  if (basis == Basis::whole && has_steps[0] && has_steps[1]) remark(Statement("diff.no-like-steps"));
  DeviceComparer comparer(basis, {!reports[0]->busy.operators.empty(), !reports[1]->busy.operators.empty()});
  std::array<std::string, 2> names;
  for (size_t i = 0; i < 2; ++i) {
    const Recording& recording = sides_[i]->recording;
    comparer.measure(i, *sides_[i], *reports[i], steps[i], wholes_[i]);
    names[i] = recording.text(recording.devices[reports[i]->device].name);
  }
  const DeviceComparison& device = result_.devices.emplace_back(comparer.finish());
  if (!names[0].empty() && !names[1].empty() && names[0] != names[1])
    remark(Statement("diff.other-gpu").text("a", names[0]).text("b", names[1]));

  // A step that was found, not marked, can be two of the program's in one recording and one in the other.
  constexpr double kManyMore = 1.8;
  const double factor = 1 + device.operations.relative().value_or(0);
  if (device.basis != Basis::step || (factor <= kManyMore && factor >= 1 / kManyMore)) return;
  remark(Statement("diff.other-step").number("a", device.operations.before).number("b", device.operations.after));
  constexpr double kSameWork = 0.2;
  if (job.scaled && std::abs((factor * *job.steps.after / *job.steps.before) - 1) < kSameWork) {
    result_.obstacle =
        Statement("diff.split-step").number("a", device.operations.before).number("b", device.operations.after);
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
    Reading& most = result_.peak_allocated_bytes[i];
    for (const ProcessReport& process : sides_[i]->diagnosis.processes) {
      const auto peak = process.peak_allocated_bytes ? process.peak_allocated_bytes : process.peak_lower_bound_bytes;
      if (!peak) continue;
      most = std::max(most.value_or(0), static_cast<double>(*peak));
      result_.peak_is_lower_bound |= !process.peak_allocated_bytes;
    }
    MemoryParts parts;
    for (const ProcessReport& process : sides_[i]->diagnosis.processes) {
      const std::optional<LiveMemory>& live = process.memory.live;
      if (!live || live->is_sampled || live->peak_bytes <= *result_.framework_peak_bytes[i]) continue;
      result_.framework_peak_bytes[i] = live->peak_bytes;
      parts = live->contents.parts;
    }
    size_t row = 0;
    for_each_part(parts, [&](const char* name, Reading bytes) {
      if (i == 0) result_.memory_parts.emplace_back(name, Change());
      result_.memory_parts[row++].second[i] = bytes;
    });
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
  result_.job = compare_jobs(sides_, result_.remarks);
  compare_devices();
  const Recording& after = sides_[1]->recording;
  const auto is_gone = [](const PhaseChange& pair) { return pair.phases[1] == nullptr && pair.phases[0]->steady; };
  const auto gone = std::ranges::find_if(result_.job.phases, is_gone);
  if (result_.worst() == nullptr) {
    result_.obstacle = Statement("diff.untimed");
  } else if (after.ending() == Ending::failed && gone != result_.job.phases.end()) {
    result_.obstacle = Statement("diff.failed").text("phase", gone->either().name);
  }
  compare_memory();
  compare_findings();
  std::array<std::string_view, 2> tools;
  for (size_t i = 0; i < 2; ++i) {
    const std::string_view source = sides_[i]->recording.fact(FactKey::source).value_or("");
    tools[i] = source.starts_with("gpuwhy") ? "gpuwhy" : source;
    for (const auto& [name, count] : sides_[i]->diagnosis.losses)
      remark(Statement("diff.loss").text("side", kSideNames[i]).text("loss", name));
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

bool Comparison::job_decides() const {
  // A job that is one loop grows as its step does, but for rounding.
  constexpr double kRounding = 0.001;
  const double growth = job.time_ns.relative().value_or(0);
  return worst() != nullptr && growth > std::max(*worst()->time_ns.relative(), 0.0) + kRounding;
}

Change Comparison::time_ns() const {
  return job_decides() ? job.time_ns : worst() != nullptr ? worst()->time_ns : Change();
}

Comparison compare(const Diagnosed& before, const Diagnosed& after) { return Comparer(before, after).run(); }

}  // namespace gpuwhy
