// Double precision is a fault only where the program shows that it does not want it. That is so where an operator
// promotes a tensor of lower precision because another operand is double, at a line that does not ask for that. It is
// also so where double results are cast down in every step, and nothing in the step was cast up to make them. And
// it is so for the layers of a neural network, where none of the program's own files names double precision.
#include "analyze/causes/blame.hpp"
#include "model/names.hpp"

namespace gpuwhy::causes {
namespace {

enum class Mixing : uint8_t { none, promotes, widens, narrows };

/// A tensor with one element is a scalar, which promotes nothing.
bool is_narrow_tensor(const Operand& operand) {
  return operand.elements() > static_cast<double>(operand.tensors) && !is_double(operand.type) &&
         is_float(operand.type);
}

Mixing mixing_of(const Task& task) {
  if (task.op == nullptr) return task.kernel.promotes ? Mixing::promotes : Mixing::none;
  if (task.kind != WorkKind::elementwise && task.kind != WorkKind::copy) return Mixing::none;
  const std::vector<Operand>& inputs = task.op->inputs;
  const auto wide =
      std::ranges::find_if(inputs, [](const Operand& each) { return is_double(each.type) && each.elements() > 1; });
  if (wide == inputs.end() || std::ranges::none_of(inputs, is_narrow_tensor)) return Mixing::none;
  if (task.kind != WorkKind::copy) return Mixing::promotes;
  return wide == inputs.begin() ? Mixing::widens : Mixing::narrows;
}

/// Other libraries may choose double precision for themselves, as those for chemistry and Gaussian processes do.
bool is_users_layer(const Evidence& evidence, const Operator& op) {
  const Recording& recording = evidence.recording;
  if (op.module == StringId::none) return false;
  for (const FrameId frame : frames_in(recording, op.stack)) {
    if (recording.frames[frame].user) return recording.frames[frame].source != StringId::none;
    if (!evidence.host.stacks().roles(frame).has(Role::dispatching)) break;
  }
  return false;
}

class Fp64 final : public Detector {
  void add(const Evidence& evidence) override {
    const Tasks& tasks = evidence.tasks;
    Shortened single;
    Tally<OperatorId> by_operator;
    for (Index i = 0; i < evidence.timeline.work.size(); ++i) {
      const Task& task = tasks[i];
      if (!task.is_double() || evidence.operation(i).kind != OperationKind::kernel) continue;
      // Half the bytes take half the time. FP32 alone may be no faster for a product, but it allows TF32.
      const auto time = static_cast<double>(evidence.operation(i).duration());
      const Reading faster = *tasks.peaks().nearest(task.unit()) / *tasks.peaks().nearest(Arithmetic::tensor_tf32);
      const bool multiplies = multiplies_matrices(task.kind);
      single.set(i, multiplies ? tasks.reachable_ns(i, Arithmetic::tensor_tf32, 0.5).value_or(time * faster.value_or(1))
                               : time / 2);
      in_products_.add(multiplies && tasks.peaks().flops_per_s(Arithmetic::tensor_tf32), time);
      by_operator.add(task.op != nullptr ? task.op->id : OperatorId::none, time);
      if (const Mixing mixing = mixing_of(task); mixing != Mixing::none) note(evidence, i, mixing);
    }
    for (const auto& [id, time] : by_operator)
      in_layers_.add(is_users_layer(evidence, evidence.recording.operators[id]), time);
    blame_.add(evidence, single);
  }

  void note(const Evidence& evidence, Index work, Mixing mixing) {
    const FrameId line = evidence.host.stacks().where(evidence.origin_of(work));
    const std::string& source = evidence.recording.text(evidence.recording.frames[line].source);
    const bool asked = mixing == Mixing::widens || says(source, Says::double_precision);
    if (asked) {
      asked_ |= evidence.is_steady(work);
    } else if (mixing == Mixing::promotes) {
      promoting_.add(line, evidence.operation(work).duration());
    } else if (evidence.is_steady(work)) {
      ++narrowings_;
    }
  }

  std::optional<Finding> conclude(const Accounts& accounts) const override {
    if (!blame_.matters(accounts) || asked_) return std::nullopt;
    // A value that is carried from step to step is promoted only in the first, but at a line of the loop.
    const auto lines = promoting_.ranked();
    const auto in_loop = std::ranges::find_if(
        lines, [&](const auto& line) { return line.first == FrameId::none || blame_.lines.share(line.first) > 0; });
    const bool promoted = in_loop != lines.end();
    const bool narrowed =
        static_cast<double>(narrowings_) * 2 >= std::max<double>(accounts.trace().steady_steps, limits::kRecurring);
    const bool unnamed = in_layers_.top() && !accounts.recording.fact(FactKey::double_precision);
    if (!promoted && !narrowed && !unnamed) return std::nullopt;
    Finding finding = accounts.finding(
        blame_, blame_.describe(accounts, Statement("fp64")).flag("promoted", promoted).flag("narrowed", narrowed),
        Remedy("use-single-precision").flag("products", in_products_.share(true) >= limits::kFinding));
    if (promoted && in_loop->first != FrameId::none) finding.where = place_of(accounts.recording, in_loop->first);
    return finding;
  }

  WorkBlame blame_{Cause::fp64};
  Tally<FrameId> promoting_;
  size_t narrowings_ = 0;
  Tally<bool> in_products_, in_layers_;
  bool asked_ = false;
};

}  // namespace

std::unique_ptr<Detector> fp64() { return std::make_unique<Fp64>(); }

}  // namespace gpuwhy::causes
