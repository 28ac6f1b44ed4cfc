// The fast kernels for the tensor cores load 16 bytes at once, so each row of a matrix must begin at a multiple of
// that.
#include "analyze/causes/blame.hpp"
#include "analyze/causes/score_matrices.hpp"

namespace gpuwhy::causes {
namespace {

constexpr double kAlignedBytes = 16;

/// A multiple of this suits every type, and fills the kernels' tiles.
constexpr int64_t kGoodMultiple = 64;

/// A product that is within this factor of a good kernel's time has lost little to its shape.
constexpr double kHarmless = 1.5;

/// The distance between the rows of one of its matrices, where that is not aligned. A vector has no rows.
std::optional<int64_t> odd_dimension(const OperatorFacts& op) {
  std::vector<const Operand*> matrices{&op.cost.result};
  for (const Operand& input : op.inputs) matrices.push_back(&input);
  for (const Operand* matrix : matrices) {
    const int64_t distance = std::max(matrix->stride(-1), matrix->stride(-2));
    if (std::min(matrix->size(-1), matrix->size(-2)) > 1 &&
        std::fmod(static_cast<double>(distance) * width_of(matrix->type), kAlignedBytes) != 0)
      return distance;
  }
  return std::nullopt;
}

class Misaligned final : public Detector {
  void add(const Evidence& evidence) override {
    const Tasks& tasks = evidence.tasks;
    // From Hopper on, those kernels also lack the newer instructions.
    const double by_name = evidence.device().compute_capability.value_or(0) >= 9 ? 0.25 : 0.5;
    Shortened aligned;
    for (const Index i : evidence.timeline.long_kernels) {
      const Task& task = tasks[i];
      if (task.kind != WorkKind::product || task.unit() == Arithmetic::fp32 || task.is_double()) continue;
      const bool has_shapes = task.op != nullptr && task.op->cost.flops;
      const std::optional<int64_t> dimension = has_shapes ? odd_dimension(*task.op) : std::nullopt;
      if (has_shapes ? !dimension || task.share == 0 : !task.kernel.unaligned) continue;
      const auto time = static_cast<double>(evidence.operation(i).duration());
      const double fixed = tasks.reachable_ns(i, task.unit()).value_or(task.kernel.unaligned ? time * by_name : time);
      if (in_score_matrices(evidence)[i] || time < kHarmless * fixed) continue;
      aligned.set(i, fixed);
      if (dimension) dimensions_.add(*dimension, time - fixed);
    }
    blame_.add(evidence, aligned);
  }

  std::optional<Finding> conclude(const Accounts& accounts) const override {
    if (!blame_.matters(accounts)) return std::nullopt;
    const auto odd = static_cast<double>(dimensions_.top());
    const Reading dimension = known_when(!dimensions_.empty(), odd);
    const double multiple = odd < 4 * kGoodMultiple ? kAlignedBytes : kGoodMultiple;
    return accounts.finding(blame_, blame_.describe(accounts, Statement("misaligned")).number("dimension", dimension),
                            Remedy("pad-dimension")
                                .number("dimension", dimension)
                                .number("padded", std::ceil(*dimension / multiple) * multiple));
  }

  WorkBlame blame_{Cause::misaligned};
  Tally<int64_t> dimensions_;
};

}  // namespace

std::unique_ptr<Detector> misaligned() { return std::make_unique<Misaligned>(); }

}  // namespace gpuwhy::causes
