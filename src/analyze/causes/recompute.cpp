// Keeping activations takes no more memory than all that one backward pass writes as it computes them again. Where less
// is free, that share of the layers can keep theirs.
#include "analyze/causes/blame.hpp"

namespace gpuwhy::causes {
namespace {

/// Of the free memory. The rest is for the allocator's gaps.
constexpr double kUsableMemory = 0.9;

bool is_elementwise(const Task& task) { return task.kind == WorkKind::elementwise || task.kind == WorkKind::copy; }

/// Autograd keeps all that a product or a norm reads. Of what one elementwise operator hands to the next it keeps about
/// half, since sums, casts and products with a constant need nothing.
double kept_bytes(const Task& task, const Task& next) {
  double bytes = 0;
  for (const Operand& output : task.op->outputs) bytes += output.bytes();
  if (task.op->outputs.empty())
    bytes = (task.op->cost.result.is_tensor() ? task.op->cost.result : task.op->largest).bytes();
  const bool handed_on =
      is_elementwise(task) && is_elementwise(next) && next.op != nullptr && next.op->pass == Pass::recomputation;
  return handed_on ? bytes / 2 : bytes;
}

class Recompute final : public Detector {
  void add(const Evidence& evidence) override {
    std::vector<Index> repeated;
    double kept = 0;
    for (Index i = 0; i < evidence.timeline.work.size(); ++i) {
      const Task& task = evidence.tasks[i];
      if (task.op == nullptr) continue;
      if (task.op->pass == Pass::forward) kept = 0;
      if (task.op->pass != Pass::recomputation) continue;
      repeated.push_back(i);
      kept += task.opens_run ? kept_bytes(task, evidence.tasks[std::min(i + 1, evidence.tasks.size() - 1)]) : 0;
      needed_ = std::max(needed_, kept);
    }
    if (repeated.empty()) return;
    Reading free = *evidence.device().memory_bytes - *evidence.so_far.steady_samples.memory_used_bytes.max;
    for (const TensorSample& sample : evidence.recording.tensor_samples) {
      const Reading unused = std::fmin(*sample.room_bytes, *sample.limit_bytes) - *sample.peak_bytes;
      if (sample.device == evidence.timeline.device && unused) free = unused;
    }
    if (free) free_ = std::clamp(*free, 0.0, free_.value_or(*free));
    Shortened gone;
    for (const Index i : repeated) gone.scale(evidence, i, 1 - fitting().value_or(1));
    blame_.add(evidence, gone);
  }

  /// The share of the activations that fit.
  Reading fitting() const { return known_when(free_ && needed_ > 0, std::min(*free_ * kUsableMemory / needed_, 1.0)); }

  std::optional<Finding> conclude(const Accounts& accounts) const override {
    if (!blame_.matters(accounts)) return std::nullopt;
    const Reading part = known_when(*fitting() < 1, *fitting());
    Finding finding =
        accounts.finding(blame_,
                         blame_.describe(accounts, Statement(fitting() ? "recompute" : "recompute.unknown-memory"))
                             .bytes("needed", known_when(needed_ > 0, needed_))
                             .bytes("free", free_)
                             .share("fitting", part),
                         Remedy("keep-activations").share("fitting", part));
    finding.note_only = !fitting();
    return finding;
  }

  WorkBlame blame_{Cause::recompute};
  double needed_ = 0;
  Reading free_;
};

}  // namespace

std::unique_ptr<Detector> recompute() { return std::make_unique<Recompute>(); }

}  // namespace gpuwhy::causes
