#include "trace/operators/torch.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <string>
#include <utility>

#include "base/text.hpp"
#include "trace/library.hpp"
#include "trace/python_objects.hpp"
#include "trace/system.hpp"

namespace gpuwhy::trace {
namespace {

/// c10::IValue
struct TorchValue {
  uintptr_t payload;
  uint32_t tag;
};

/// c10::impl::SizesAndStrides has the number of axes, then five sizes and five strides, or a pointer to more.
constexpr size_t kInlineAxes = 5;

/// By c10::ScalarType, whose numbers are stored in files and so stay.
constexpr std::string_view kTorchTypes[] = {"u8",  "i8",   "i16",  "i32", "i64", "f16", "f32",  "f64", "c32",
                                            "c64", "c128", "bool", "i8",  "u8",  "i32", "bf16", "x",   "x",
                                            "x",   "x",    "x",    "x",   "x",   "f8",  "f8",   "f8",  "f8"};
constexpr int32_t kTorchDouble = 7;
constexpr int32_t kTorchBfloat16 = 15;

template <class Value = uintptr_t>
Value member_at(uintptr_t object, size_t offset) {
  return *pointer_to<const Value>(object + offset);
}

/// For what may be no address at all. 0 where it is none.
uintptr_t word_if_mapped(uintptr_t address) {
  uintptr_t word = 0;
  return read_own_memory(address, &word, sizeof word) == sizeof word ? word : 0;
}

/// The first offset into an object at which `holds(address)`. 0, where each has its table of functions, is none.
template <class Holds>
size_t search_object(uintptr_t object, const Holds& holds) {
  constexpr size_t kLargestObject = 1024;
  for (size_t offset = sizeof(uintptr_t); offset < kLargestObject; offset += sizeof(uintptr_t)) {
    if (holds(object + offset)) return offset;
  }
  return 0;
}

/// Whether a std::vector lies there, which holds `count` values and begins with `tensor`.
bool is_vector_of(uintptr_t address, size_t count, uintptr_t tensor) {
  const uintptr_t begin = word_if_mapped(address);
  return word_if_mapped(address + sizeof begin) == begin + (count * sizeof(TorchValue)) &&
         word_if_mapped(begin) == tensor;
}

}  // namespace

void TextBuffer::add(std::string_view text) {
  overflowed |= text.size() > room.size() - size;
  if (!overflowed) size += text.copy(room.data() + size, text.size());
}

void TextBuffer::add(int64_t number) {
  std::array<char, 20> digits{};
  add({digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr});
}

class Torch::Probe {
 public:
  explicit Probe(void* library) : library_(library) {}

  std::optional<Torch> run() {
    if (!bind_all() || !find_tensor_layout()) return std::nullopt;
    find_storage_layout();
    constexpr uint64_t kUnusualNumber = 12'345;
    while (torch_.next_number_() < kUnusualNumber) take_number_();
    running_ = this;
    const uint64_t handle = add_local_(callbacks(on_start, on_end));
    cast_(&tensor_, false, false);
    pass_list_({&tensor_, 1});
    torch_.remove_(handle);
    const bool found = torch_.number_at_ != 0 && torch_.outputs_at_ != 0 && torch_.items_at_ != 0;
    return found && seen_ == "bf16[3,5,7]{1,3,15} false false;1*bf16[105];" ? std::optional(torch_) : std::nullopt;
  }

 private:
  /// Room for an at::Tensor, or for a std::vector of them. They are never freed.
  struct Result {
    ~Result() {}  // NOLINT(modernize-use-equals-default): it must not be trivial
    std::array<uintptr_t, 3> words;
  };
  struct Tensors {
    const uintptr_t* first;
    size_t count;
  };

  template <class Function>
  bool bind(Function*& function, const char* symbol) const {
    function = reinterpret_cast<Function*>(dlsym(library_, symbol));
    return function != nullptr;
  }

  bool bind_all() {
    return bind(torch_.add_global_, "_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE") &&
           bind(add_local_, "_ZN2at22addThreadLocalCallbackENS_22RecordFunctionCallbackE") &&
           bind(torch_.remove_, "_ZN2at14removeCallbackEm") && bind(torch_.name_, "_ZNK2at14RecordFunction4nameEv") &&
           bind(torch_.input_count_, "_ZNK2at14RecordFunction10num_inputsEv") &&
           bind(torch_.output_count_, "_ZNK2at14RecordFunction11num_outputsEv") &&
           bind(torch_.thread_id_, "_ZN2at14RecordFunction15currentThreadIdEv") &&
           bind(torch_.next_number_, "_ZN2at15sequence_number4peekEv") &&
           bind(take_number_, "_ZN2at15sequence_number17get_and_incrementEv") &&
           bind(torch_.graph_task_, kGraphTaskSymbol) && bind(torch_.grad_mode_, kGradModeSymbol) &&
           bind(make_, "aoti_torch_empty_strided") &&
           bind(cast_, "_ZN2at4_ops27_autocast_to_full_precision4callERKNS_6TensorEbb") &&
           bind(pass_list_, "_ZN2at4_ops19atleast_1d_Sequence4callEN3c108ArrayRefINS_6TensorEEE");
  }

  /// Its c10::TensorImpl, or 0.
  uintptr_t make(std::span<const int64_t> sizes, std::span<const int64_t> strides, int32_t type) const {
    const uintptr_t* handle = nullptr;
    const int error = make_(std::ssize(sizes), sizes.data(), strides.data(), type, 0, -1, &handle);
    return error == 0 && handle != nullptr ? *handle : 0;
  }

  bool find_tensor_layout() {
    static constexpr std::array<int64_t, 6> kSizes{3, 5, 7, 2, 1, 2};
    static constexpr std::array<int64_t, 6> kStrides{1, 3, 15, 105, 210, 210};
    tensor_ = make(std::span(kSizes).first(3), kStrides, kTorchBfloat16);
    const uintptr_t wide = make(kSizes, kStrides, kTorchDouble);
    if (tensor_ == 0 || wide == 0) return false;
    const auto holds = [](uintptr_t address, std::span<const int64_t> values) {
      return std::ranges::all_of(values, [&](int64_t value) {
        return static_cast<int64_t>(word_if_mapped(std::exchange(address, address + sizeof value))) == value;
      });
    };
    torch_.sizes_at_ =
        search_object(tensor_, [&](uintptr_t at) { return holds(at, std::array<int64_t, 4>{3, 3, 5, 7}); });
    const uintptr_t outside = word_if_mapped(wide + torch_.sizes_at_ + sizeof(size_t));
    if (torch_.sizes_at_ == 0 || !holds(outside, kSizes) || !holds(outside + sizeof kSizes, kStrides)) return false;
    torch_.type_at_ = search_object(tensor_, [&](uintptr_t at) {
      return static_cast<uint16_t>(word_if_mapped(at)) == kTorchBfloat16 &&
             static_cast<uint16_t>(word_if_mapped(at - tensor_ + wide)) == kTorchDouble;
    });
    return torch_.type_at_ != 0;
  }

  // The tensor has 105 elements of two bytes.
  void find_storage_layout() {
    int (*data_of)(const uintptr_t*, uintptr_t*) = nullptr;
    uintptr_t data = 0;
    if (!bind(data_of, "aoti_torch_get_data_ptr") || data_of(&tensor_, &data) != 0 || data == 0) return;
    torch_.storage_at_ = search_object(tensor_, [&](uintptr_t member) {
      const uintptr_t storage = word_if_mapped(member);
      if (word_if_mapped(storage) == 0) return false;
      torch_.data_at_ = search_object(storage, [&](uintptr_t at) { return word_if_mapped(at) == data; });
      torch_.bytes_at_ = search_object(storage, [&](uintptr_t at) { return word_if_mapped(at) == 210; });
      constexpr size_t kNearItsStart = 64;
      return torch_.data_at_ != 0 && torch_.bytes_at_ > torch_.data_at_ && torch_.bytes_at_ <= kNearItsStart;
    });
    if (torch_.storage_at_ != 0) torch_.plain_tensor_ = member_at(tensor_, 0);
  }

  void find_inputs(uintptr_t record) {
    torch_.number_at_ =
        search_object(record, [&](uintptr_t at) { return word_if_mapped(at) == torch_.next_number_(); });
    torch_.inputs_at_ = search_object(record, [&](uintptr_t at) {
      return word_if_mapped(at + sizeof at) == 3 && word_if_mapped(word_if_mapped(at)) == tensor_;
    });
    if (torch_.inputs_at_ == 0) return;
    const auto* inputs = member_at<const TorchValue*>(record, torch_.inputs_at_);
    torch_.tensor_tag_ = inputs[0].tag;
    torch_.bool_tag_ = inputs[1].tag;
  }

  void find_items(uintptr_t record) {
    const TorchValue list = *member_at<const TorchValue*>(record, torch_.inputs_at_);
    torch_.items_at_ = search_object(list.payload, [&](uintptr_t at) { return is_vector_of(at, 1, tensor_); });
    if (torch_.items_at_ != 0) torch_.list_tag_ = list.tag;
  }

  static NoContext on_start(Record record) {
    Probe& probe = *running_;
    const std::string_view name = probe.torch_.name(record);
    if (name == "aten::_autocast_to_full_precision") {
      probe.find_inputs(reinterpret_cast<uintptr_t>(record));
    } else if (name == "aten::atleast_1d" && probe.torch_.inputs_at_ != 0) {
      probe.find_items(reinterpret_cast<uintptr_t>(record));
    }
    std::array<char, 64> room{};
    TextBuffer text{room};
    if (probe.torch_.inputs_at_ != 0) probe.torch_.describe_inputs(record, text);
    probe.seen_.append(room.data(), text.size).append(";");
    return {};
  }

  static void on_end(Record record, void*) {
    Probe& probe = *running_;
    if (probe.torch_.name(record) != std::string_view("aten::_autocast_to_full_precision")) return;
    probe.torch_.outputs_at_ = search_object(reinterpret_cast<uintptr_t>(record),
                                             [&](uintptr_t at) { return is_vector_of(at, 1, probe.tensor_); });
  }

  static inline Probe* running_ = nullptr;

  void* library_;
  uint64_t (*add_local_)(Callbacks) = nullptr;
  uint64_t (*take_number_)() = nullptr;
  int (*make_)(int64_t, const int64_t*, const int64_t*, int32_t, int32_t, int32_t, const uintptr_t**) = nullptr;
  Result (*cast_)(const uintptr_t*, bool, bool) = nullptr;
  Result (*pass_list_)(Tensors) = nullptr;
  Torch torch_;
  uintptr_t tensor_ = 0;
  std::string seen_;
};

bool Torch::is_loaded() { return Library::named(kLibrary).has_value(); }

std::optional<Torch> Torch::find() {
  const auto library = Library::named(kLibrary);
  void* handle = library ? library->pin() : nullptr;
  return handle != nullptr ? Probe(handle).run() : std::nullopt;
}

Torch::Storage Torch::storage_of(uintptr_t tensor) const {
  const uintptr_t storage = member_at(tensor, 0) == plain_tensor_ ? member_at(tensor, storage_at_) : 0;
  if (storage == 0) return {};
  uint64_t elements = 1;
  for (const int64_t size : sizes_of(tensor)) elements *= static_cast<uint64_t>(size);
  return {member_at(storage, data_at_), member_at(storage, bytes_at_), elements};
}

Torch::Storage Torch::first_input(Record record) const {
  const auto at = reinterpret_cast<uintptr_t>(record) + inputs_at_;
  const std::span values(pointer_to<const TorchValue>(member_at(at, 0)), member_at(at, sizeof at));
  const std::span own = values.last(std::min(input_count_(record), values.size()));
  return !own.empty() && own.front().tag == tensor_tag_ ? storage_of(own.front().payload) : Storage{};
}

// The tensor follows the object's header, in some releases after a flag.
Torch::Storage Torch::storage_of_python(uintptr_t object) const {
  const std::string_view type = cpython::type_name(pointer_to<void>(object));
  if (plain_tensor_ == 0 || (type != "Parameter" && type != "Tensor" && !contains(type, "Params"))) return {};
  for (const size_t offset : {cpython::kObjectLength, cpython::kObjectLength + sizeof object}) {
    if (const uintptr_t tensor = word_if_mapped(object + offset); word_if_mapped(tensor) == plain_tensor_)
      return storage_of(tensor);
  }
  return {};
}

// The thread that made a node is kept straight after the outputs. Nodes that sum gradients have no number.
std::optional<Torch::Node> Torch::node_of(Record record) const {
  const auto at = reinterpret_cast<uintptr_t>(record);
  if (member_at<int64_t>(at, number_at_) < 0) return std::nullopt;
  return Node{member_at(at, outputs_at_ + (3 * sizeof at)), member_at(at, number_at_)};
}

void Torch::describe_inputs(Record record, TextBuffer& text) const {
  const auto at = reinterpret_cast<uintptr_t>(record) + inputs_at_;
  describe(member_at(at, 0), member_at(at, sizeof at), input_count_(record), text);
}

void Torch::describe_outputs(Record record, TextBuffer& text) const {
  const auto at = reinterpret_cast<uintptr_t>(record) + outputs_at_;
  describe(member_at(at, 0), (member_at(at, sizeof at) - member_at(at, 0)) / sizeof(TorchValue), output_count_(record),
           text);
}

// TorchScript passes its whole stack, of which only the last values are the operator's.
void Torch::describe(uintptr_t values, size_t count, size_t last, TextBuffer& text) const {
  std::string_view space;
  for (const TorchValue& value : std::span(pointer_to<const TorchValue>(values), count).last(std::min(last, count))) {
    text.add(std::exchange(space, " "));
    if (value.tag == tensor_tag_) {
      describe_tensor(value.payload, text);
    } else if (value.tag == bool_tag_) {
      text.add(static_cast<uint8_t>(value.payload) != 0 ? "true" : "false");
    } else if (value.tag == list_tag_ && items_at_ != 0) {
      describe_list(value.payload, text);
    } else {
      text.add("_");
    }
  }
}

std::span<const int64_t> Torch::sizes_of(uintptr_t tensor) const {
  const size_t axes = member_at(tensor, sizes_at_);
  const uintptr_t inside = tensor + sizes_at_ + sizeof axes;
  return {pointer_to<const int64_t>(axes <= kInlineAxes ? inside : member_at(inside, 0)), axes};
}

std::string_view Torch::type_of(uintptr_t tensor) const {
  const size_t number = member_at<uint16_t>(tensor, type_at_);
  return number < std::size(kTorchTypes) ? kTorchTypes[number] : "x";
}

// An undefined tensor has one empty axis, and so have those that keep their sizes elsewhere, as nested ones do.
void Torch::describe_tensor(uintptr_t tensor, TextBuffer& text) const {
  const std::span sizes = sizes_of(tensor);
  if (sizes.size() == 1 && sizes[0] == 0) return text.add("_");
  const std::span strides(sizes.data() + std::max(sizes.size(), kInlineAxes), sizes.size());
  const auto add_all = [&](std::string_view before, std::span<const int64_t> numbers, std::string_view after) {
    text.add(before);
    for (size_t i = 0; i < numbers.size(); ++i) {
      if (i > 0) text.add(",");
      text.add(numbers[i]);
    }
    text.add(after);
  };
  text.add(type_of(tensor));
  add_all("[", sizes, "]");
  uint64_t dense = 1;
  for (size_t i = sizes.size(); i-- > 0; dense *= static_cast<uint64_t>(sizes[i])) {
    if (sizes[i] != 1 && static_cast<uint64_t>(strides[i]) != dense) return add_all("{", strides, "}");
  }
}

void Torch::describe_list(uintptr_t list, TextBuffer& text) const {
  int64_t tensors = 0;
  uint64_t all = 0;
  std::pair<uint64_t, uintptr_t> largest;
  for (const TorchValue& item : std::span(member_at<const TorchValue*>(list, items_at_),
                                          member_at<const TorchValue*>(list, items_at_ + sizeof list))) {
    if (item.tag != tensor_tag_) continue;
    uint64_t elements = 1;
    for (const int64_t size : sizes_of(item.payload)) elements *= static_cast<uint64_t>(size);
    largest = std::max(largest, {elements, item.payload});
    all += elements;
    ++tensors;
  }
  if (all == 0) return text.add("_");
  text.add(tensors);
  text.add("*");
  text.add(type_of(largest.second));
  text.add("[");
  text.add(static_cast<int64_t>(all));
  text.add("]");
}

}  // namespace gpuwhy::trace
