#include "analyze/causes/score_matrices.hpp"

#include <set>

namespace gpuwhy::causes {
namespace {

/// The same for a matrix and its transpose, however its batch and its heads are split into axes.
using ScoreShape = std::pair<double, double>;

ScoreShape score_shape(const Operand& tensor) {
  return {tensor.elements(), static_cast<double>(tensor.size(-1)) * static_cast<double>(tensor.size(-2))};
}

bool is_softmax(const Task& task) { return task.kind == WorkKind::softmax && !task.kernel.log_softmax; }

bool only_passes_over(const Task& task) { return task.is_plain_pass() || task.kind == WorkKind::fused; }

bool is_batched_product(const Task& task) {
  return task.kind == WorkKind::product && task.op != nullptr && task.op->cost.result.sizes.size() > 2;
}

void mark_by_shapes(const Evidence& evidence, const std::vector<Index>& softmaxes, std::vector<bool>& marked) {
  const Tasks& tasks = evidence.tasks;
  std::set<ScoreShape> normalized;
  for (const Index i : softmaxes) {
    if (tasks[i].has_shapes()) normalized.insert(score_shape(tasks[i].op->largest));
  }
  if (normalized.empty()) return;
  std::set<ScoreShape> written;
  std::set<ScoreShape> scores;
  for (Index i = 0; i < marked.size(); ++i) {
    if (!is_batched_product(tasks[i])) continue;
    const OperatorFacts& op = *tasks[i].op;
    if (written.contains(score_shape(op.largest))) scores.insert(score_shape(op.largest));
    if (normalized.contains(score_shape(op.cost.result))) written.insert(score_shape(op.cost.result));
  }
  for (Index i = 0; i < marked.size() && !scores.empty(); ++i) {
    const Task& task = tasks[i];
    if (!task.has_shapes() || !(is_batched_product(task) || is_softmax(task) || only_passes_over(task))) continue;
    marked[i] = scores.contains(score_shape(task.op->largest)) || scores.contains(score_shape(task.op->cost.result));
  }
}

void mark_by_names(const Evidence& evidence, Index softmax, std::vector<bool>& marked) {
  const Tasks& tasks = evidence.tasks;
  Index first = softmax;
  Index last = softmax;
  while (first > 0 && only_passes_over(tasks[first - 1])) --first;
  while (last + 1 < marked.size() && only_passes_over(tasks[last + 1])) ++last;
  if (first == 0 || last + 1 == marked.size() || tasks[first - 1].kind != WorkKind::product ||
      tasks[last + 1].kind != WorkKind::product)
    return;
  for (Index i = first; i <= last; ++i) marked[i] = true;
}

}  // namespace

const std::vector<bool>& in_score_matrices(const Evidence& evidence) {
  std::vector<bool>& marked = evidence.score_matrices;
  if (!marked.empty()) return marked;
  marked.resize(evidence.timeline.work.size());
  std::vector<Index> softmaxes;
  for (Index i = 0; i < marked.size(); ++i) {
    if (is_softmax(evidence.tasks[i]) && evidence.operation(i).duration() >= limits::kFullPass) softmaxes.push_back(i);
  }
  mark_by_shapes(evidence, softmaxes, marked);
  for (const Index i : softmaxes) {
    if (!evidence.tasks[i].has_shapes()) mark_by_names(evidence, i, marked);
  }
  return marked;
}

}  // namespace gpuwhy::causes
