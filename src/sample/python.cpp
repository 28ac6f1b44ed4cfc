// The reader finds `_PyRuntime` in the symbols of the executable or of libpython, and follows CPython's own pointers,
// at the offsets in `PythonLayout`, from the interpreter to its threads and their frames. The program runs meanwhile,
// so any pointer may be stale. Each frame's code object is therefore checked for its type, and a stack with a frame
// that fails is dropped whole. Names and line tables are cached by code object.
#include "sample/python.hpp"

#include <fmt/core.h>

#include <cstring>

#include "base/error.hpp"
#include "base/os.hpp"
#include "base/text.hpp"
#include "sample/modules.hpp"
#include "sample/procfs.hpp"
#include "trace/python_objects.hpp"

namespace gpuwhy {
namespace {

constexpr size_t kMostThreads = 1024;
constexpr size_t kMostCachedCodes = 50'000;
constexpr size_t kLongestLineTable = 4U << 20U;

// The same in every supported version.
constexpr size_t kGilHolder = 8;
constexpr size_t kGilLocked = 16;
constexpr size_t kGilSize = 208;

/// Enough of a frame, and of a code object, to hold every field that is read.
constexpr size_t kFrameSize = 104;
constexpr size_t kCodeSize = 160;

/// Where glibc keeps the kernel's id in what a pthread_t points to.
#ifdef __aarch64__
constexpr size_t kPthreadTid = 0xD0;
#else
constexpr size_t kPthreadTid = 0x2D0;
#endif

template <class Value>
Value field(const char* bytes, size_t offset) {
  Value value{};
  std::memcpy(&value, bytes + offset, sizeof value);
  return value;
}

void append_utf8(std::string& text, uint32_t point) {
  const uint32_t trailing = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
  text += static_cast<char>((trailing == 0 ? 0 : 0xFF80U >> trailing) | point >> (6 * trailing));
  for (uint32_t i = trailing; i > 0; --i) text += static_cast<char>(0x80U | (point >> (6 * (i - 1)) & 0x3FU));
}

bool fits(const PythonLayout& at) {
  return std::max({at.frame_previous, at.frame_code, at.frame_instruction, at.frame_owner.value_or(0)}) + 8 <=
             kFrameSize &&
         std::max({at.code_file, at.code_name, at.code_lines, at.code_first_line}) + 8 <= kCodeSize;
}

}  // namespace

std::string python_text(std::string_view units, size_t width) {
  std::string text;
  for (size_t i = 0; width - 1 < sizeof(uint32_t) && i + width <= units.size(); i += width) {
    uint32_t point = 0;
    std::memcpy(&point, &units[i], width);
    append_utf8(text, point);
  }
  return text;
}

std::unique_ptr<PythonReader> PythonReader::open(pid_t pid) {
  const std::string maps = read_file(proc_path(pid, "maps")).value_or("");
  const std::string executable = read_link(proc_path(pid, "exe")).value_or("");
  const RemoteMemory memory(pid);
  for (const Module& module : parse_modules(maps)) {
    if (module.path != executable && !base_name(module.path).starts_with("libpython")) continue;
    auto symbols =
        find_symbols(proc_path(pid, "root"), module, {"_PyRuntime", "PyCode_Type", "Py_Version", "Py_NewRef"});
    if (!symbols.contains("_PyRuntime") || !symbols.contains("PyCode_Type")) continue;

    const Address runtime = symbols["_PyRuntime"];
    if (!memory.get<char>(runtime)) {
      if (errno == ESRCH || errno == EFAULT) return nullptr;
      throw Error("No Python stacks: this system does not let gpuwhy read the program's memory (process_vm_readv: " +
                  errno_text() + ").");
    }
    // Py_Version came in 3.11, and Py_NewRef in 3.10.
    const int minor = symbols.contains("Py_Version")
                          ? static_cast<int>(memory.pointer(symbols["Py_Version"]) >> 16U & 255U)
                      : symbols.contains("Py_NewRef") ? 10
                                                      : 9;
    if (minor == 0) return nullptr;
    const auto layout = python_layout(minor, memory, runtime);
    if (!layout || !fits(*layout)) {
      throw Error(
          fmt::format("No Python stacks: {} is not one of CPython 3.10 to 3.15 with the GIL.", base_name(module.path)));
    }
    return std::make_unique<PythonReader>(pid, *layout, runtime, symbols["PyCode_Type"]);
  }
  return nullptr;
}

PythonReader::PythonReader(pid_t pid, const PythonLayout& layout, Address runtime, Address code_type)
    : memory_(pid), layout_(layout), runtime_(runtime), code_type_(code_type) {}

ThreadId PythonReader::id_of(Address state) const {
  const uint64_t id = memory_.pointer(state + layout_.thread_id);
  return layout_.minor == 10 ? memory_.get<ThreadId>(id + kPthreadTid).value_or(0) : static_cast<ThreadId>(id);
}

std::vector<PythonReader::Thread> PythonReader::threads() {
  // The main interpreter is the oldest, and so the last.
  Address next = memory_.pointer(runtime_ + layout_.runtime_interpreters);
  interpreter_ = 0;
  for (size_t i = 0; next != 0 && i < kMostThreads; ++i) {
    interpreter_ = next;
    next = memory_.pointer(next + layout_.interpreter_next);
  }
  std::vector<Thread> threads;
  Address state = interpreter_ != 0 ? memory_.pointer(interpreter_ + layout_.interpreter_threads) : 0;
  for (; state != 0 && threads.size() < kMostThreads; state = memory_.pointer(state + layout_.thread_next)) {
    threads.push_back({id_of(state), state});
  }
  return threads;
}

std::optional<PythonReader::RawStack> PythonReader::walk(const Thread& thread) const {
  const auto innermost = memory_.get<Address>(thread.state + layout_.thread_frame);
  if (!innermost) return std::nullopt;
  Address frame = *innermost;
  if (layout_.cframe_frame && frame != 0) frame = memory_.pointer(frame + *layout_.cframe_frame);

  // Callers lie just below their callees, so one read of a page mostly serves many frames, all at one instant.
  constexpr Address kPage = 4096;
  std::array<char, kPage + kFrameSize> window{};
  Address window_start = 0;
  size_t window_size = 0;
  RawStack stack{monotonic_ns()};
  for (size_t depth = 0; frame != 0 && depth < cpython::kDeepestStack; ++depth) {
    // A frame that changed under the reading can hold any address, so no sum may wrap around.
    if (frame < window_start || window_size < kFrameSize || frame - window_start > window_size - kFrameSize) {
      window_start = frame & ~(kPage - 1);
      window_size = frame + kFrameSize - window_start;
      const size_t got = memory_.read(window_start, window.data(), window_size);
      if (depth == 0) stack.time = monotonic_ns();
      if (got < window_size - kFrameSize + layout_.frame_instruction + 8) return std::nullopt;
    }
    const char* bytes = &window[frame - window_start];
    if (!layout_.frame_owner || field<uint8_t>(bytes, *layout_.frame_owner) < cpython::kFirstInternalOwner) {
      const Address code = field<Address>(bytes, layout_.frame_code) & ~cpython::kReferenceTag;
      const int64_t index = layout_.minor == 10
                                ? field<int32_t>(bytes, layout_.frame_instruction)
                                : static_cast<int64_t>(field<Address>(bytes, layout_.frame_instruction) - code -
                                                       layout_.code_instructions) /
                                      2;
      stack.frames.push_back({code, index});
    }
    frame = field<Address>(bytes, layout_.frame_previous);
  }
  return stack;
}

std::optional<PythonReader::Stack> PythonReader::stack(const Thread& thread) {
  const auto raw = walk(thread);
  if (!raw) return std::nullopt;
  std::vector<iovec> pieces;
  for (const RawFrame& frame : raw->frames) pieces.push_back(RemoteMemory::piece(frame.code, kCodeSize));
  std::vector<char> headers(pieces.size() * kCodeSize);
  if (!pieces.empty() && memory_.gather(pieces, headers.data(), headers.size()) != headers.size()) return std::nullopt;

  if (codes_.size() > kMostCachedCodes) codes_.clear();
  Stack stack{raw->time};
  for (size_t i = 0; i < raw->frames.size(); ++i) {
    Code* code = code_at(raw->frames[i].code, &headers[i * kCodeSize]);
    const PythonFrame* frame = code != nullptr ? frame_in(*code, raw->frames[i].instruction) : nullptr;
    if (frame == nullptr) return std::nullopt;
    stack.frames.push_back(frame);
  }
  return stack;
}

PythonReader::Code* PythonReader::code_at(Address address, const char* header) {
  if (field<Address>(header, cpython::kObjectType) != code_type_) return nullptr;
  const auto file = field<Address>(header, layout_.code_file);
  const auto name = field<Address>(header, layout_.code_name);
  const auto lines = field<Address>(header, layout_.code_lines);
  const auto first_line = field<int32_t>(header, layout_.code_first_line);
  const CodeKey key{address, file, name, lines, static_cast<uint64_t>(first_line)};
  if (const auto known = codes_.find(key); known != codes_.end()) return &known->second;

  auto file_text = read_string(file);
  auto name_text = read_string(name);
  auto table = read_bytes(lines);
  if (!file_text || !name_text || !table) return nullptr;
  return &(codes_[key] = Code{std::move(*file_text), std::move(*name_text), std::move(*table), first_line});
}

const PythonFrame* PythonReader::frame_in(Code& code, int64_t index) {
  if (const auto known = code.frames.find(index); known != code.frames.end()) return known->second;
  const uint32_t line = index < -1 ? 0 : python_line(layout_.minor, code.line_table, code.first_line, index);
  // An instruction outside its code belongs to the frame that was here a moment before.
  if (line == 0 && index != 0) return nullptr;
  const auto entry = frames_.try_emplace({code.file, code.function, line}, PythonFrame{code.file, code.function, line});
  return code.frames[index] = &entry.first->second;
}

std::optional<std::string> PythonReader::read_string(Address object) const {
  const auto header = memory_.get<std::array<char, cpython::kStringHeader>>(object);
  const auto form = header
                        ? cpython::string_form(header->data(), static_cast<uint32_t>(layout_.minor), layout_.ascii_size)
                        : std::nullopt;
  if (!form) return std::nullopt;
  std::string units(form->bytes, '\0');
  if (memory_.read(object + form->offset, units.data(), units.size()) != units.size()) return std::nullopt;
  return python_text(units, form->width);
}

std::optional<std::string> PythonReader::read_bytes(Address object) const {
  const size_t length = memory_.get<size_t>(object + cpython::kObjectLength).value_or(SIZE_MAX);
  if (length > kLongestLineTable) return std::nullopt;
  std::string bytes(length, '\0');
  return memory_.read(object + cpython::kBytesData, bytes.data(), length) == length ? std::optional(bytes)
                                                                                    : std::nullopt;
}

Address PythonReader::gil_holder() const {
  const auto gil = memory_.get<std::array<char, 24>>((layout_.minor < 12 ? runtime_ : interpreter_) + layout_.gil);
  return gil && field<int32_t>(gil->data(), kGilLocked) == 1 ? field<Address>(gil->data(), kGilHolder) : 0;
}

bool PythonReader::is_in_gil(Address futex) const {
  return futex - ((layout_.minor < 12 ? runtime_ : interpreter_) + layout_.gil) < kGilSize;
}

bool PythonReader::is_collecting() const {
  return memory_.get<int32_t>(interpreter_ + layout_.interpreter_collecting) == 1;
}

}  // namespace gpuwhy
