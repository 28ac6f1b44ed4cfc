#include "analyze/compare/operators.hpp"

#include "analyze/operators/tasks.hpp"

namespace gpuwhy {

void OperatorComparer::measure(size_t side, const Segment& whole, DeviceId device, const IntervalSet& time,
                               double scale) {
  const Recording& recording = whole.recording;
  const Timeline timeline(whole, device);
  TaskBook book(recording, whole.host.stacks(), device);
  const Tasks tasks(timeline, book);

  const auto row_of = [&](const OperatorFacts* facts, StringId kernel) {
    OperatorChange row;
    if (facts != nullptr) {
      const Operator& op = recording.operators[facts->id];
      row.name = operator_name(recording, op, kernel);
      row.module = fold_layers(recording.text(recording.operators[facts->origin].module));
      row.pass = facts->pass;
    }
    return &operators_.try_emplace({row.name, row.module, row.pass}, row).first->second;
  };
  std::map<std::pair<const OperatorFacts*, StringId>, OperatorChange*> rows;
  for (Index i = 0; i < timeline.work.size(); ++i) {
    const Operation& operation = *timeline.work[i].operation;
    const bool starts_inside = time.contains(operation.start);
    const Nanos inside = time.overlap(when(operation));
    if (operation.crosses_link() || (!starts_inside && inside == 0)) continue;
    const Task& task = tasks[i];
    OperatorChange*& row = rows[{task.op, operation.name}];
    if (row == nullptr) row = row_of(task.op, operation.name);
    row->time_ns[side] = *row->time_ns[side] + (static_cast<double>(inside) * scale);
    if (starts_inside && (task.opens_run || task.op == nullptr)) row->count[side] = *row->count[side] + scale;
  }
}

std::vector<WorkChange> OperatorComparer::modules() const {
  std::map<std::string, WorkChange> modules;
  const auto add = [](Change& sum, const Change& part) {
    sum = {*sum.before + *part.before, *sum.after + *part.after};
  };
  for (const auto& [key, op] : operators_) {
    WorkChange& module = modules.try_emplace(op.module, WorkChange{op.module}).first->second;
    add(module.count, op.count);
    add(module.time_ns, op.time_ns);
  }
  return values_of(modules);
}

}  // namespace gpuwhy
