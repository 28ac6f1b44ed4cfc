// PyTorch's RecordFunction callbacks, reached with none of its headers.
//
// They run around every operator, on every thread. They take no profiler's place, and Python and `torch.compile` cannot
// see them. The functions are looked up by their symbols. The layout of PyTorch's objects changes between releases, so
// `find` makes a few small tensors on the CPU, passes them through two operators that compute nothing, and notes where
// the known values turn up. Where one does not, there are no hooks.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace gpuwhy::trace {

/// Text in a buffer of another's. What does not fit is dropped, and noted.
struct TextBuffer {
  void add(std::string_view text);
  void add(int64_t number);

  std::span<char> room;
  size_t size = 0;
  bool overflowed = false;
};

class Torch {
 public:
  using Record = const void*;  ///< An at::RecordFunction.

  /// Like the empty std::unique_ptr that PyTorch expects, which is returned in memory.
  struct NoContext {
    ~NoContext() {}  // NOLINT(modernize-use-equals-default): it must not be trivial
    void* none = nullptr;
  };
  using Start = NoContext(Record);
  using End = void(Record, void*);

  static constexpr std::string_view kLibrary = "/libtorch_cpu.so";
  static constexpr const char* kGraphTaskSymbol = "_ZN5torch8autograd25get_current_graph_task_idEv";
  static constexpr const char* kGradModeSymbol = "_ZN3c108GradMode10is_enabledEv";

  static bool is_loaded();

  /// Not for a thread of the program's, whose modes would see those operators.
  static std::optional<Torch> find();

  /// For operators and for the nodes of the backward pass. Returns the handle that removes them.
  uint64_t add_callbacks(Start* start, End* end) const { return add_global_(callbacks(start, end)); }
  void remove_callbacks(uint64_t handle) const { remove_(handle); }

  const char* name(Record record) const { return name_(record); }

  /// As model/operands.hpp describes. The inputs are there only in the first callback, and the outputs in the second.
  void describe_inputs(Record record, TextBuffer& text) const;
  void describe_outputs(Record record, TextBuffer& text) const;

  /// All 0 for a tensor that has no plain storage, and for what is no tensor.
  struct Storage {
    uintptr_t address = 0;
    uint64_t bytes = 0;
    uint64_t elements = 0;  ///< Of the tensor, which may be a view of a part.
  };
  Storage first_input(Record record) const;
  Storage storage_of_python(uintptr_t object) const;

  /// Autograd numbers the nodes that each thread makes.
  struct Node {
    uint64_t thread = 0;
    uint64_t number = 0;
  };
  Node next_node() const { return {thread_id_(), next_number_()}; }
  std::optional<Node> node_of(Record record) const;

  bool is_in_backward() const { return graph_task_() >= 0; }
  bool records_gradients() const { return grad_mode_(); }

 private:
  /// at::RecordFunctionCallback
  struct Callbacks {
    Start* start;
    End* end;
    double sampling = 1;
    bool scopes[10];
    bool needs_inputs, needs_outputs, needs_ids;
  };
  class Probe;

  static Callbacks callbacks(Start* start, End* end) { return {start, end, 1, {true, true}, true, true, false}; }
  void describe(uintptr_t values, size_t count, size_t last, TextBuffer& text) const;
  void describe_tensor(uintptr_t tensor, TextBuffer& text) const;
  void describe_list(uintptr_t list, TextBuffer& text) const;
  std::span<const int64_t> sizes_of(uintptr_t tensor) const;
  Storage storage_of(uintptr_t tensor) const;
  std::string_view type_of(uintptr_t tensor) const;

  uint64_t (*add_global_)(Callbacks) = nullptr;
  void (*remove_)(uint64_t) = nullptr;
  const char* (*name_)(Record) = nullptr;
  size_t (*input_count_)(Record) = nullptr;
  size_t (*output_count_)(Record) = nullptr;
  uint64_t (*thread_id_)() = nullptr;
  uint64_t (*next_number_)() = nullptr;
  int (*graph_task_)() = nullptr;
  bool (*grad_mode_)() = nullptr;

  // Offsets into at::RecordFunction, c10::TensorImpl, c10::StorageImpl and c10::detail::ListImpl; and tags of
  // c10::IValue.
  size_t number_at_ = 0, inputs_at_ = 0, outputs_at_ = 0;
  size_t sizes_at_ = 0, type_at_ = 0;
  size_t storage_at_ = 0, data_at_ = 0, bytes_at_ = 0;
  uintptr_t plain_tensor_ = 0;  ///< The table of functions of c10::TensorImpl itself, and of no subclass.
  size_t items_at_ = 0;
  uint32_t tensor_tag_ = 0, bool_tag_ = 0, list_tag_ = 0;
};

}  // namespace gpuwhy::trace
