#include "analyze/operators/tasks.hpp"

#include <ranges>
#include <set>

#include "analyze/thresholds.hpp"
#include "base/text.hpp"

namespace gpuwhy {
namespace {

/// A kernel that takes this many times as long as its twin, or as short, cannot be taken to be as efficient.
constexpr double kMostUnlike = 4;

Operand largest_of(const OperatorFacts& op) {
  Operand largest;
  const auto weight = [](const Operand& each) {
    return std::tuple(each.elements(), is_float(each.type), width_of(each.type));
  };
  for (const auto* operands : {&op.inputs, &op.outputs}) {
    // A product's type is that of its factors, whatever it writes.
    if (operands == &op.outputs && multiplies_matrices(op.cost.kind)) break;
    for (const Operand& each : *operands) {
      if (weight(each) > weight(largest)) largest = each;
    }
  }
  return largest;
}

/// A backward operator has no module and no line where its forward pass went unseen. A later step usually has both, and
/// then serves for it. None follows where the later steps are graphs.
std::vector<Label> with_best_origins(const Recording& recording, const std::multimap<uint64_t, const Label*>& all) {
  std::set<std::pair<StringId, StringId>> placed;
  std::vector<Label> labels;
  for (const auto& [correlation, label] : std::views::reverse(all)) {
    const Operator& op = recording.operators[label->op];
    if (op.pass == Pass::backward) {
      const std::pair key(op.name, op.name == StringId::none ? label->name : StringId::none);
      if (op.stack != StackId::none) placed.insert(key);
      if (op.stack == StackId::none && placed.contains(key)) continue;
    }
    labels.push_back(*label);
  }
  std::ranges::reverse(labels);
  return labels;
}

/// One of its fused kernels, where a model that was compiled whole is the only module. Any backward pass is then its.
OperatorId only_compiled_model(const Recording& recording, std::span<const Label> labels) {
  std::set<StringId> modules;
  OperatorId fused{};
  for (const Label& label : labels) {
    const Operator& op = recording.operators[label.op];
    if (op.pass != Pass::forward || op.module == StringId::none) continue;
    modules.insert(op.module);
    if (is_generated(recording.text(label.name), Generated::fusion)) fused = label.op;
  }
  return modules.size() == 1 ? fused : OperatorId::none;
}

}  // namespace

Arithmetic Task::unit() const {
  const bool plain = kernel.use == MatrixUse::plain_fp32 || kernel.use == MatrixUse::none;
  if (is_double()) return multiplies_matrices(kind) ? Arithmetic::tensor_fp64 : Arithmetic::fp64;
  if (type() == "f8") return Arithmetic::tensor_fp8;
  if (type() == "i8") return Arithmetic::tensor_int8;
  if (is_half()) return type() == "bf16" ? Arithmetic::tensor_bf16 : Arithmetic::tensor_fp16;
  // Fused attention keeps FP32's precision.
  return plain || kernel.old_attention ? Arithmetic::fp32 : Arithmetic::tensor_tf32;
}

TaskBook::TaskBook(const Recording& recording, const StackReader& stacks, DeviceId device)
    : peaks_(peaks_of(recording, device)) {
  std::map<ProcessId, std::multimap<uint64_t, const Label*>> sorted;
  for (const Label& label : recording.labels) {
    if (label.device == device && recording.operators.has(label.op))
      sorted[label.process].emplace(label.correlation, &label);
  }
  for (const auto& [process, by_launch] : sorted) {
    std::vector<Label> labels = with_best_origins(recording, by_launch);
    const OperatorId compiled_model = only_compiled_model(recording, labels);
    std::unordered_map<uint64_t, std::vector<Index>> runs;
    for (Index i = 0; i < labels.size(); ++i) runs[labels[i].run].push_back(i);
    std::vector<Task> tasks(labels.size());
    for (Index i = 0; i < labels.size(); ++i) {
      if (const std::vector<Index>& run = runs[labels[i].run]; run.front() == i)
        add_run(recording, stacks, labels, run, compiled_model, tasks);
    }
    labelled_.emplace(process, Labelled{Twins(std::move(labels)), std::move(tasks)});
  }
}

const Task& TaskBook::by_name(const Recording& recording, StringId name, OperationKind kind) {
  const auto [entry, added] = by_name_.try_emplace(kind_of({.name = name, .kind = kind}));
  if (added) {
    entry->second.kernel = kind == OperationKind::kernel  ? traits_of(recording.text(name))
                           : kind == OperationKind::graph ? KernelTraits{}
                                                          : KernelTraits{WorkKind::copy};
    entry->second.kind = entry->second.kernel.kind;
  }
  return entry->second;
}

// Lightning and L-BFGS run the whole forward pass in a closure, inside the optimizer's step.
bool TaskBook::is_update(const Recording& recording, const StackReader& stacks, StackId stack) {
  const auto [entry, added] = updates_.try_emplace(stack);
  if (!added) return entry->second;
  for (const FrameId frame : frames_in(recording, stack)) {
    const Roles roles = stacks.roles(frame);
    if (roles.has(Role::model) || roles.has(Role::backward) ||
        contains(recording.text(recording.frames[frame].function), "closure"))
      break;
    if (roles.has(Role::updating)) return entry->second = true;
  }
  return false;
}

const OperatorFacts& TaskBook::facts_of(const Recording& recording, const StackReader& stacks, OperatorId id,
                                        WorkKind kernel_kind, OperatorId compiled_model) {
  const auto [entry, added] = operators_.try_emplace(id);
  OperatorFacts& facts = entry->second;
  if (!added) return facts;
  const Operator& op = recording.operators[id];
  OperatorCall call{recording.text(op.name), parse_operands(recording.text(op.inputs)),
                    parse_operands(recording.text(op.outputs)), kernel_kind};
  for (const Framework& framework : frameworks()) {
    if (framework.cost_of != nullptr && facts.cost.kind == WorkKind::other && !facts.cost.bytes)
      facts.cost = framework.cost_of(call);
  }
  const bool has_no_origin = op.pass == Pass::backward && op.stack == StackId::none && op.module == StringId::none;
  facts.id = id;
  facts.origin = has_no_origin && compiled_model != OperatorId::none ? compiled_model : id;
  facts.inputs = std::move(call.inputs);
  facts.outputs = std::move(call.outputs);
  facts.largest = largest_of(facts);
  facts.pass = op.pass == Pass::forward && is_update(recording, stacks, op.stack)
                   ? Pass::optimizer
                   : std::min(op.pass, Pass::recomputation);
  return facts;
}

void TaskBook::add_run(const Recording& recording, const StackReader& stacks, std::span<const Label> labels,
                       const std::vector<Index>& run, OperatorId compiled_model, std::vector<Task>& tasks) {
  for (const Index i : run) tasks[i] = by_name(recording, labels[i].name, labels[i].kind);
  const auto rank = [&](Index i) {
    return std::pair(multiplies_matrices(tasks[i].kind),
                     labels[i].kind == OperationKind::kernel && !tasks[i].kernel.transposes);
  };
  const Index main = std::ranges::max(run, {}, [&](Index i) { return std::pair(rank(i), labels[i].gpu_ns); });
  const OperatorFacts& op = facts_of(recording, stacks, labels[main].op, tasks[main].kind, compiled_model);
  const auto main_rank = rank(main);
  double main_ns = 0;
  for (const Index i : run) main_ns += rank(i) == main_rank ? static_cast<double>(labels[i].gpu_ns) : 0;
  for (const Index i : run) {
    const bool is_main = rank(i) == main_rank;
    Task& task = tasks[i];
    task.op = &op;
    task.labelled_ns = labels[i].gpu_ns;
    task.opens_run = i == run.front();
    task.share = is_main ? ratio(labels[i].gpu_ns, main_ns) : 0;
    if (is_main && op.cost.kind != WorkKind::other) task.kind = op.cost.kind;
  }
}

Tasks::Tasks(const Timeline& timeline, TaskBook& book) : timeline_(timeline), peaks_(book.peaks()) {
  std::vector<const Task*> by_signature(timeline.signatures);
  entries_.reserve(timeline.work.size());
  for (const Work& item : timeline.work) {
    const Task*& task = by_signature[item.signature];
    if (task == nullptr) task = &book.by_name(timeline.recording, item->name, item->kind);
    entries_.push_back({task, 1, false});
  }
  for (const auto& [process, labelled] : book.labelled_) match(labelled, process);
  const Host& host = timeline.segment.host;
  for (size_t i = 0; i < entries_.size(); ++i) {
    const Task& task = *entries_[i].task;
    const Index call = timeline.work[i].call;
    const StackId stack = task.op == nullptr && call != kNoIndex ? timeline.calls[call]->stack : StackId::none;
    entries_[i].updates =
        task.kind == WorkKind::optimizer || (task.op != nullptr ? task.op->pass == Pass::optimizer
                                             : stack != StackId::none && task.kind != WorkKind::other
                                                 ? book.is_update(timeline.recording, host.stacks(), stack)
                                                 : task.kernel.over_lists);
  }
}

void Tasks::match(const TaskBook::Labelled& labelled, ProcessId process) {
  std::vector<std::optional<bool>> known(timeline_.signatures);
  std::vector<Index> own;
  std::vector<const Operation*> operations;
  for (Index i = 0; i < timeline_.work.size(); ++i) {
    const Work& item = timeline_.work[i];
    if (!known[item.signature]) known[item.signature] = labelled.twins.knows(*item.operation);
    if (item->process != process || known[item.signature] == false) continue;
    own.push_back(i);
    operations.push_back(item.operation);
  }
  const std::vector<Twin> twins = labelled.twins.match(operations);
  for (size_t i = 0; i < own.size(); ++i) {
    const Task& task = labelled.tasks[twins[i].label];
    const double scale = twins[i].same_size ? 1 : ratio(operations[i]->duration(), task.labelled_ns);
    const bool alike = scale <= kMostUnlike && scale >= 1 / kMostUnlike;
    entries_[own[i]] = {&task, static_cast<float>(alike ? scale : *Reading()), twins[i].is_alike};
  }
}

Reading Tasks::cost(Index work, Reading OperatorCost::* figure) const {
  const Task& task = (*this)[work];
  return task.op != nullptr ? *(task.op->cost.*figure) * task.share * entries_[work].scale : Reading();
}

Reading Tasks::bound_ns(Index work, double flops_per_s, double bytes_per_s) const {
  const Task& task = (*this)[work];
  if (task.op == nullptr || timeline_.work[work]->crosses_link()) return {};
  const double moving = *bytes(work) / bytes_per_s;
  if (!multiplies_matrices(task.kind)) return moving * kSecond;
  const double computing = *flops(work) * task.op->cost.needed / flops_per_s;
  return std::isnan(moving + computing) ? Reading() : std::max(moving, computing) * kSecond;
}

Reading Tasks::least_ns(Index work) const {
  const Task& task = (*this)[work];
  if (task.op == nullptr) return {};
  const Reading least = bound_ns(work, *peaks_.nearest(task.unit()), *peaks_.memory_bytes_per_s);
  return least ? std::min(*least, static_cast<double>(timeline_.work[work]->duration())) : least;
}

Reading Tasks::reachable_ns(Index work, Arithmetic unit, double byte_share) const {
  const double efficiency =
      (*this)[work].kind == WorkKind::attention ? limits::kAttentionEfficiency : limits::kProductEfficiency;
  return bound_ns(work, *peaks_.nearest(unit) * efficiency,
                  *peaks_.memory_bytes_per_s * limits::kMemoryEfficiency / byte_share);
}

Reading Tasks::moving_ns(Reading bytes) const {
  return *bytes * kSecond / (*peaks_.memory_bytes_per_s * limits::kMemoryEfficiency);
}

std::string operator_name(const Recording& recording, const Operator& op, StringId kernel) {
  return op.name != StringId::none ? recording.text(op.name) : short_kernel_name(recording.text(kernel));
}

std::string fold_layers(std::string_view module) {
  std::string folded;
  for (const std::string_view part : split(module, ".")) {
    if (!holds_wrapped_module(part))
      folded.append(folded.empty() ? "" : ".").append(parse_integer<unsigned>(part) ? "*" : part);
  }
  return folded.empty() && !module.empty() ? "model" : folded;
}

}  // namespace gpuwhy
