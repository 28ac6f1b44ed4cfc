#include "analyze/causes/blame.hpp"
#include "analyze/causes/score_matrices.hpp"

namespace gpuwhy::causes {
namespace {

/// FlashAttention takes about this share of the memory-efficient kernel's time.
constexpr double kFlashOverEfficient = 0.55;

class Attention final : public Detector {
  void add(const Evidence& evidence) override {
    const Tasks& tasks = evidence.tasks;
    const std::vector<bool>& scores = in_score_matrices(evidence);
    const bool has_flash = evidence.device().compute_capability.value_or(0) >= 8;
    Shortened fused;
    for (Index i = 0; i < scores.size(); ++i) {
      const Task& task = tasks[i];
      const auto time = static_cast<double>(evidence.operation(i).duration());
      if (scores[i] && task.kind == WorkKind::product) {
        // A fused kernel keeps FP32's precision, whatever the products were allowed.
        const Reading peak = tasks.peaks().nearest(task.is_half() ? task.unit() : Arithmetic::fp32);
        fused.set(i, Reading(*tasks.flops(i) * kSecond / (*peak * limits::kAttentionEfficiency)).value_or(time));
      } else if (scores[i]) {
        fused.set(i, 0);
        if (task.kind == WorkKind::softmax && task.op != nullptr) matrix_ = task.op->largest;
      } else if (task.kernel.old_attention && task.is_half() && has_flash && time >= limits::kLongKernel) {
        fused.set(i, std::max(tasks.reachable_ns(i, task.unit()).value_or(0), time * kFlashOverEfficient));
      } else {
        continue;
      }
      written_.add(scores[i], time);
    }
    blame_.add(evidence, fused);
  }

  std::optional<Finding> conclude(const Accounts& accounts) const override {
    if (!blame_.matters(accounts)) return std::nullopt;
    if (!written_.top())
      return accounts.finding(blame_, blame_.describe(accounts, Statement("attention.old-kernel")),
                              Remedy("allow-flash-attention"));
    return accounts.finding(
        blame_,
        blame_.describe(accounts, Statement("attention"))
            .count("rows", known_when(matrix_.is_tensor(), static_cast<double>(matrix_.size(-2))))
            .count("columns", known_when(matrix_.is_tensor(), static_cast<double>(matrix_.size(-1))))
            .bytes("size", known_when(matrix_.is_tensor(), matrix_.bytes())),
        Remedy("fuse-attention"));
  }

  WorkBlame blame_{Cause::attention};
  Tally<bool> written_;
  Operand matrix_;
};

}  // namespace

std::unique_ptr<Detector> attention() { return std::make_unique<Attention>(); }

}  // namespace gpuwhy::causes
