// What each piece of a GPU's work is for, and the least time that it could take.
//
// The least time is the larger of its FLOPs over the peak of the unit that does them, and its bytes over the memory's
// bandwidth. Both come from its operator's shapes. An operator that launches several kernels shares its cost among them
// by their times, leaving out those that only prepare the work, as cuDNN's transposes do.
#pragma once

#include <map>

#include "analyze/operators/twins.hpp"
#include "analyze/peaks.hpp"
#include "frameworks/kernel_names.hpp"

namespace gpuwhy {

/// An operator of the recording, understood.
struct OperatorFacts {
  OperatorId id{};
  OperatorId origin{};  ///< The one that has its module and its line, which is nearly always itself.
  std::vector<Operand> inputs, outputs;
  OperatorCost cost;
  Operand largest;  ///< Of its tensors, by their elements.
  Pass pass{};
};

struct Task {
  KernelTraits kernel;
  WorkKind kind{};
  const OperatorFacts* op = nullptr;  ///< Null where only the kernel's name is known.
  double share = 0;                   ///< Of its operator's cost.
  Nanos labelled_ns = 0;
  bool opens_run = false;  ///< It is the first that its operator launches.

  bool has_shapes() const { return op != nullptr && op->largest.is_tensor(); }

  /// Whether it passes once over its tensors, as a compiler could do in one kernel with its neighbours.
  bool is_plain_pass() const {
    return kind == WorkKind::elementwise || kind == WorkKind::copy || kind == WorkKind::reduction;
  }

  /// As in operands.hpp.
  std::string_view type() const { return has_shapes() ? op->largest.type : kernel.type; }
  bool is_double() const { return gpuwhy::is_double(type()); }
  bool is_half() const { return type() == "f16" || type() == "bf16"; }

  /// That does its FLOPs.
  Arithmetic unit() const;
};

/// The tasks of one GPU, for a whole recording.
class TaskBook {
 public:
  TaskBook(const Recording& recording, const StackReader& stacks, DeviceId device);

  const Peaks& peaks() const { return peaks_; }

 private:
  friend class Tasks;

  struct Labelled {
    Twins twins;
    std::vector<Task> tasks;  ///< For each label.
  };

  const Task& by_name(const Recording& recording, StringId name, OperationKind kind);
  const OperatorFacts& facts_of(const Recording& recording, const StackReader& stacks, OperatorId id,
                                WorkKind kernel_kind, OperatorId compiled_model);
  void add_run(const Recording& recording, const StackReader& stacks, std::span<const Label> labels,
               const std::vector<Index>& run, OperatorId compiled_model, std::vector<Task>& tasks);
  bool is_update(const Recording& recording, const StackReader& stacks, StackId stack);

  Peaks peaks_;
  std::map<ProcessId, Labelled> labelled_;
  std::unordered_map<OperatorId, OperatorFacts> operators_;
  std::unordered_map<uint64_t, Task> by_name_;
  std::unordered_map<StackId, bool> updates_;
};

/// Those of one segment, by their positions in its timeline.
class Tasks {
 public:
  Tasks(const Timeline& timeline, TaskBook& book);

  const Task& operator[](Index work) const { return *entries_[work].task; }
  Index size() const { return static_cast<Index>(entries_.size()); }
  const Peaks& peaks() const { return peaks_; }

  /// Whether it belongs to an optimizer's step, by its operator, its call's stack or its name.
  bool updates_weights(Index work) const { return entries_[work].updates; }

  bool is_like_its_twin(Index work) const { return entries_[work].is_alike; }

  Reading flops(Index work) const { return cost(work, &OperatorCost::flops); }
  Reading bytes(Index work) const { return cost(work, &OperatorCost::bytes); }

  /// Never more than it took, which it can be where its data stay in the cache.
  Reading least_ns(Index work) const;

  /// What a good kernel for its operator would take on `unit`, with `byte_share` of its bytes.
  Reading reachable_ns(Index work, Arithmetic unit, double byte_share = 1) const;

  /// What a good kernel takes to move that much.
  Reading moving_ns(Reading bytes) const;

 private:
  struct Entry {
    const Task* task;
    float scale;  ///< Its size over its twin's. NaN where they are too unlike.
    bool is_alike;
    bool updates;
  };

  Reading cost(Index work, Reading OperatorCost::* figure) const;
  Reading bound_ns(Index work, double flops_per_s, double bytes_per_s) const;
  void match(const TaskBook::Labelled& labelled, ProcessId process);

  const Timeline& timeline_;
  const Peaks& peaks_;
  std::vector<Entry> entries_;
};

/// Its own; for a kernel that no operator launched, the kernel's.
std::string operator_name(const Recording& recording, const Operator& op, StringId kernel);

/// "model.layers.*.mlp" for "model.layers.7.mlp", also where a wrapper such as torch.compile's stands between.
std::string fold_layers(std::string_view module);

}  // namespace gpuwhy
