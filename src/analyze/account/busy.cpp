#include "analyze/account/busy.hpp"

#include "analyze/thresholds.hpp"

namespace gpuwhy {

void BusyAccount::Sum::add(Reading value, Nanos time) {
  // In whole units, so that the sums do not depend on their order.
  if (value) add({std::round(*value), time});
}

void BusyAccount::Sum::add(const Sum& other) {
  total += other.total;
  covered_ns += other.covered_ns;
}

Reading BusyAccount::Sum::if_covers(Nanos time, double share) const {
  return known_when(covered_ns > 0 && ratio(covered_ns, time) >= share, total);
}

void BusyAccount::Sums::add(const Sums& other) {
  count += other.count;
  gpu_ns += other.gpu_ns;
  flops.add(other.flops);
  bytes.add(other.bytes);
  least_ns.add(other.least_ns);
}

void BusyAccount::Sums::fill(WorkTotal& total) const {
  total = {count, gpu_ns, flops.if_covers(gpu_ns, limits::kAllWork), bytes.if_covers(gpu_ns, limits::kAllWork),
           least_ns.if_covers(gpu_ns, limits::kAllWork)};
  if (total.flops.value_or(0) == 0) total.flops = {};
}

void BusyAccount::add_steady(const Tasks& tasks, Index work, Nanos time, OfPhase& phase) {
  const Task& task = tasks[work];
  if (task.kind == WorkKind::collective) return;
  steady_ns_ += time;
  steady_least_.add(tasks.least_ns(work), time);
  if (!multiplies_matrices(task.kind) || (task.op != nullptr && task.op->pass == Pass::recomputation)) return;
  phase.product_ns += time;
  phase.flops.add(tasks.flops(work), time);
  phase.by_unit[static_cast<size_t>(task.unit())] += tasks.flops(work).value_or(0);
}

void BusyAccount::add(const Explained& recorded) {
  const Timeline& timeline = recorded.graph.timeline;
  const Phases& phases = recorded.graph.phases;
  const Tasks& tasks = recorded.tasks;
  phases_.resize(phases.outline.phases.size());
  for (Index i = 0; i < timeline.work.size(); ++i) {
    const Work& item = timeline.work[i];
    if (!timeline.owns(item)) continue;
    const Task& task = tasks[i];
    const Nanos time = item->duration();
    // A tuner's candidates for a product have the names of the program's kernels, and do other work.
    const bool compiling = phases.outline.phases[phases.of_work[i]].kind == PhaseKind::compile;
    const bool tuned = compiling && !tasks.is_like_its_twin(i) && multiplies_matrices(task.kind);
    const bool has_operator = task.op != nullptr && !tuned;
    if (item->kind == OperationKind::kernel) {
      const bool updates = tasks.updates_weights(i) && !multiplies_matrices(task.kind);
      kinds_[static_cast<size_t>(updates ? WorkKind::optimizer : task.kind)] += time;
      labelled_kernel_ns_ += has_operator ? time : 0;
      if (!compiling) labelled_.add(has_operator, time);
    }
    if (phases.work_starts.contains(item->start) && !item->crosses_link())
      add_steady(tasks, i, time, phases_[phases.of_work[i]]);
    if (!has_operator || item->crosses_link()) continue;
    const bool unnamed = timeline.recording.operators[task.op->id].name == StringId::none;
    OfOperator& sums = operators_[{task.op->id, unnamed ? item->name : StringId::none}];
    if (sums.main == nullptr || task.share > sums.main->share) sums.main = &task;
    sums.count += task.opens_run ? 1 : 0;
    sums.gpu_ns += time;
    sums.flops.add(multiplies_matrices(task.kind) ? tasks.flops(i) : Reading(0), time);
    sums.bytes.add(tasks.bytes(i), time);
    sums.least_ns.add(tasks.least_ns(i), time);
  }
}

void BusyAccount::list_operators(const Recording& recording, const StackReader& stacks, const Peaks& peaks,
                                 BusyTime& busy) const {
  std::map<
      std::tuple<std::string, std::string, Pass, std::vector<std::vector<int64_t>>, std::string, FrameId, StringId>,
      std::pair<OperatorTotal, Sums>>
      rows;
  std::map<std::pair<std::string, std::string>, Sums> modules;
  for (const auto& [key, sums] : operators_) {
    const Operator& op = recording.operators[key.first];
    const Task& task = *sums.main;
    const Operator& origin = recording.operators[task.op->origin];
    OperatorTotal row{.name = operator_name(recording, op, key.second),
                      .module = fold_layers(recording.text(origin.module)),
                      .module_type = recording.text(origin.module_type),
                      .pass = task.op->pass,
                      .kind = task.kind,
                      .dtype = std::string(long_name_of(task.op->largest.type)),
                      .where = stacks.where(origin.stack),
                      .peak_flops_per_s = task.op->cost.flops ? peaks.nearest(task.unit()) : Reading()};
    for (const Operand& input : task.op->inputs) {
      if (input.is_tensor()) row.shapes.push_back(input.sizes);
    }
    busy.passes[row.pass] += sums.gpu_ns;
    if (!row.module.empty()) modules[{row.module, row.module_type}].add(sums);
    rows.try_emplace({row.name, row.module, row.pass, row.shapes, row.dtype, row.where, origin.module_type}, row,
                     Sums{})
        .first->second.second.add(sums);
  }
  for (const auto& [key, entry] : rows) entry.second.fill(busy.operators.emplace_back(entry.first));
  for (const auto& [key, sums] : modules) sums.fill(busy.modules.emplace_back(ModuleTotal{{}, key.first, key.second}));
  busy.operators = largest_first(std::move(busy.operators), &WorkTotal::gpu_ns);
  busy.modules = largest_first(std::move(busy.modules), &WorkTotal::gpu_ns);
}

BusyTime BusyAccount::finish(const Recording& recording, const StackReader& stacks, const Peaks& peaks,
                             const PhaseAccount& phases, const TraceSummary& trace) const {
  BusyTime busy{.labelled_kernel_ns = labelled_kernel_ns_,
                .labelled_share = labelled_.share(true),
                .memory_bytes_per_s = peaks.memory_bytes_per_s};
  for (size_t kind = 0; kind < kinds_.size(); ++kind) {
    if (kinds_[kind] > 0) busy.kinds[static_cast<WorkKind>(kind)] = kinds_[kind];
  }
  list_operators(recording, stacks, peaks, busy);
  busy.of_limit =
      *steady_least_.if_covers(steady_ns_, limits::kMostWork) / static_cast<double>(steady_least_.covered_ns);

  OfPhase steps;
  Nanos time = 0;
  for (size_t i = 0; i < phases_.size(); ++i) {
    if (trace.steps && phases.outline().phases[i].name != trace.steps_phase) continue;
    time += phases.parts()[i].traced_ns;
    steps.flops.add(phases_[i].flops);
    steps.product_ns += phases_[i].product_ns;
    std::ranges::transform(steps.by_unit, phases_[i].by_unit, steps.by_unit.begin(), std::plus());
  }
  if (const Reading flops = steps.flops.if_covers(steps.product_ns, limits::kAllWork); flops && time > 0) {
    busy.flops_per_s = ratio(*flops * kSecond, time);
    busy.unit = static_cast<Arithmetic>(std::ranges::max_element(steps.by_unit) - steps.by_unit.begin());
    busy.peak_flops_per_s = peaks.nearest(busy.unit);
  }
  return busy;
}

}  // namespace gpuwhy
