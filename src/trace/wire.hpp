// What the tracer and the recorder say to each other over their socket.
//
// A message is a `Header`, one of the structs below, and for some of them a tail of text or bytes.
// Times are CLOCK_MONOTONIC. Both ends come from one build, so any change here only needs a new `kVersion`.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

namespace gpuwhy::wire {

constexpr uint32_t kVersion = 7;
constexpr uint32_t kMaxMessageSize = 4U << 20U;
constexpr uint32_t kAbsent = UINT32_MAX;

/// What `gpuwhy capture` calls in the tracer, with the path of the socket.
constexpr const char* kVisitFunction = "gpuwhy_visit";

/// Names the recorder's socket.
constexpr const char* kSocketVariable = "GPUWHY_SOCKET";

enum class Type : uint32_t {
  hello,
  configure,
  name,
  device,
  context,
  stream,
  operation,
  call,
  target,
  allocation,
  delay,
  range,
  status,
  hole,
  loss,
  notice,
  fact,
  module_map,
  native_sample,
  capture,
  capturing,
  call_name,
  code,
  python_site,
  native_site,
  graph_timing,
  migration,
  module,
  op,
  operator_launch,
  operator_run,
  xla_module,
  tensor_made,
  tensor_freed,
  tensor_role,
  tensor_sample,
  memory_failure,
};

struct Header {
  Type type;
  uint32_t size;  ///< Of what follows.
};

/// The tracer's first message. It waits for a `Configure`.
struct Hello {
  static constexpr Type kType = Type::hello;
  uint32_t version;
  uint32_t late;  ///< CUDA had started before the tracer did.
};

/// Offsets into the structs of the program's CPython, as in `PythonLayout`. `minor` is 0 where it has none.
struct PythonOffsets {
  uint32_t minor;
  uint32_t thread_frame, cframe_frame;
  uint32_t frame_previous, frame_code, frame_instruction, frame_owner, frame_locals;
  uint32_t code_file, code_name, code_lines, code_first_line, code_instructions;
  uint32_t ascii_size;
};

/// The recorder's only message to a tracer. The first sets every field; later ones switch `trace`, or end it all with
/// `detach`.
struct Configure {
  static constexpr Type kType = Type::configure;
  uint8_t trace;
  uint8_t all_calls;
  uint8_t native_stacks;
  uint8_t detach;
  uint8_t oldest_gpu;  ///< The lowest compute capability in the machine, as 90 for 9.0; 0 is unknown.
  PythonOffsets python;
};

/// Tail: the name that later operations mean by `id`. Ids count up from 0.
struct Name {
  static constexpr Type kType = Type::name;
  uint32_t id;
};

/// Tail: the function that later calls mean by `id`.
struct CallName {
  static constexpr Type kType = Type::call_name;
  uint32_t id;
};

/// A Python code object. Tail: its file's name and its own, in code units of the given widths, then its line table.
struct Code {
  static constexpr Type kType = Type::code;
  uint32_t id;  ///< Counts up from 0.
  int32_t first_line;
  uint32_t file_bytes, file_width, name_bytes, name_width;
};

/// A call site: the stack that later calls and allocations mean by `id`. Sites of both kinds count up together from 1.
/// Tail: its frames, innermost first.
struct PythonSite {
  static constexpr Type kType = Type::python_site;
  struct Frame {
    uint32_t code;
    int32_t instruction;
  };
  uint32_t id;
};

/// Tail: 64-bit return addresses, innermost first.
struct NativeSite {
  static constexpr Type kType = Type::native_site;
  uint32_t id;
};

constexpr uint32_t kMostSites = 200'000;

/// Tail: the device's name. A value that the driver would not give is -1.
struct Device {
  static constexpr Type kType = Type::device;
  int64_t memory_bytes;
  uint32_t ordinal;
  uint8_t uuid[16];
  int32_t pci_domain, pci_bus, pci_device;
  int32_t major, minor;
  int32_t multiprocessors, threads_per_multiprocessor, blocks_per_multiprocessor;
  int32_t registers_per_multiprocessor, shared_bytes_per_multiprocessor;
  int32_t copy_engines, memory_clock_khz, memory_bus_bits;
};

struct Context {
  static constexpr Type kType = Type::context;
  uint32_t context, device, null_stream;
};

enum class StreamKind : uint32_t { unknown, blocking, non_blocking, legacy_default };

struct Stream {
  static constexpr Type kType = Type::stream;
  uint32_t context, stream;
  StreamKind kind;
};

enum class OperationKind : uint8_t { kernel = 0, copy = 2, memset = 3 };
enum class Direction : uint8_t { unknown, to_device, to_host, on_device, on_host, peer };

struct Operation {
  static constexpr Type kType = Type::operation;
  int64_t start, end;
  uint64_t bytes;
  uint32_t correlation, device, context, stream;
  uint32_t name = kAbsent, peer = kAbsent, channel = kAbsent;
  uint32_t grid[3], block[3];
  uint32_t registers, static_shared_bytes, dynamic_shared_bytes;
  OperationKind kind;
  Direction direction;
  uint8_t source, destination;  ///< CUpti_ActivityMemoryKind
  uint8_t in_graph;
};

struct Call {
  static constexpr Type kType = Type::call;
  int64_t start, end;
  uint32_t correlation, name, thread, result;
  uint32_t site;   ///< 0 is unknown.
  uint32_t graph;  ///< The number of the graph that it launched, from 1.
};

/// Tail: its path and its class, with a zero byte between.
struct Module {
  static constexpr Type kType = Type::module;
  uint32_t id;  ///< Counts up from 1.
};

enum class Pass : uint32_t { forward = 0, backward = 1, recomputation = 3 };

/// Tail: its name, the outermost one's, its inputs and its outputs, with a zero byte between two.
struct Operator {
  static constexpr Type kType = Type::op;
  uint32_t id;  ///< Counts up from 0.
  uint32_t module, site;
  Pass pass;
};

/// A call that queued work inside a run of an operator.
struct OperatorLaunch {
  static constexpr Type kType = Type::operator_launch;
  int64_t time;
  uint32_t correlation, run;
};

/// That run has ended.
struct OperatorRun {
  static constexpr Type kType = Type::operator_run;
  uint32_t run, op;
};

/// Of those launches, in one recording of one process.
constexpr uint32_t kMostLabels = 50'000;

/// Tail: a piece of the text of a module that XLA has compiled.
struct XlaModule {
  static constexpr Type kType = Type::xla_module;
  uint32_t is_last;
};

constexpr size_t kLargestXlaModule = 16U << 20U;

/// Whether XLA may have made a kernel of that name.
inline bool may_be_xlas(std::string_view kernel) {
  return !kernel.starts_with("_Z") &&
         (kernel.find("fusion") != std::string_view::npos || kernel.starts_with("wrapped_"));
}

/// What a launch of a graph takes while CUPTI is absent.
struct GraphTiming {
  static constexpr Type kType = Type::graph_timing;
  int64_t time;
  int64_t call_ns, gpu_ns;
  uint32_t graph;
};

struct Target {
  static constexpr Type kType = Type::target;
  int64_t time;
  uint64_t event;  ///< Its handle, or 0.
  uint32_t correlation, context, stream;
};

struct Allocation {
  static constexpr Type kType = Type::allocation;
  int64_t time;
  uint64_t address, bytes;
  int64_t pool_bytes;  ///< -1 outside a pool.
  uint32_t correlation, device;
  uint32_t memory;  ///< CUpti_ActivityMemoryKind
  uint32_t release;
  uint32_t site;
};

/// A block of PyTorch's allocator that is followed.
struct TensorMade {
  static constexpr Type kType = Type::tensor_made;
  int64_t time;
  uint64_t address, bytes;
  uint64_t live;                     ///< Of all blocks, followed or not, with this one.
  uint64_t source, source_elements;  ///< The storage of its operator's first input, where that is known.
  uint32_t device, site, module;
  uint8_t is_of_all;  ///< Every block is being followed.
  uint8_t in_backward, records_gradients;
  uint8_t is_copy;  ///< Of `source`, as a cast is.
  uint8_t in_convolution;
};

struct TensorFreed {
  static constexpr Type kType = Type::tensor_freed;
  int64_t time;
  uint64_t address;
  uint32_t device, in_backward;
};

/// A block holds a module's weights, or an optimizer's state.
struct TensorRole {
  static constexpr Type kType = Type::tensor_role;
  uint64_t address, bytes;
  uint32_t device = kAbsent;  ///< Only for a block that was not followed until now.
  uint32_t module, is_state;
};

constexpr int64_t kTensorSamplePeriod = 100'000'000;

/// As the model's. -1 is unknown. Tail: the framework.
struct TensorSample {
  static constexpr Type kType = Type::tensor_sample;
  int64_t time;
  int64_t live = -1, least = -1, most = -1, peak = -1, reserved = -1, room = -1, limit = -1;
  uint32_t device;
};

enum class FailureSource : uint32_t {
  driver,
  allocator,  ///< PyTorch's, which may yet be asked for less.
  python,     ///< The framework raises an error.
};

/// -1 is unknown. Tail: the framework, and for an error in Python a zero byte and the beginning of its text.
struct MemoryFailure {
  static constexpr Type kType = Type::memory_failure;
  int64_t time;
  int64_t requested = -1, live = -1, reserved = -1, free = -1;
  uint32_t device = kAbsent, site;
  FailureSource source;
};

enum class MigrationKind : uint8_t { to_device, to_host, peer };

struct Migration {
  static constexpr Type kType = Type::migration;
  int64_t start, end;
  uint64_t bytes;
  uint32_t device;
  MigrationKind kind;
  uint8_t prefetch;
};

enum class DelayKind : uint32_t { jit, loading, queue_full, tracer };

struct Delay {
  static constexpr Type kType = Type::delay;
  int64_t start, end;
  uint32_t thread;
  DelayKind kind;
};

enum class RangeEvent : uint16_t { push, pop, start, end, mark };

/// Tail: the domain's name, then the message.
struct Range {
  static constexpr Type kType = Type::range;
  int64_t time;
  uint64_t id;  ///< Pairs a start with its end.
  uint32_t thread;
  uint16_t domain_size;
  RangeEvent event;
};

enum class State : uint32_t {
  ready,        ///< CUPTI works, and is the tracer's to use. It ends an interruption.
  tracing,      ///< Operations are traced from here on.
  pausing,      ///< A window closes here. What was launched in it is still to be sent.
  paused,       ///< They no longer are, and all up to here were sent.
  interrupted,  ///< Another client has CUPTI from here on.
  finished,     ///< Everything was sent.
  allocations_missed,
};

struct Status {
  static constexpr Type kType = Type::status;
  int64_t time;
  State state;
  uint32_t queue_was_empty;  ///< With `tracing`: no work can have been queued before.
};

/// Operations between these times were dropped.
struct Hole {
  static constexpr Type kType = Type::hole;
  int64_t start, end;
};

/// Tail: what was lost.
struct Loss {
  static constexpr Type kType = Type::loss;
  int64_t count;  ///< -1 is unknown.
};

/// Tail: a sentence for the user.
struct Notice {
  static constexpr Type kType = Type::notice;
  int64_t time;
};

/// Tail: "key=value".
struct Fact {
  static constexpr Type kType = Type::fact;
  int64_t time;
};

/// Tail: the text of /proc/self/maps.
struct ModuleMap {
  static constexpr Type kType = Type::module_map;
  int64_t time;
};

/// Tail: the thread's stack, from its stack pointer up.
struct NativeSample {
  static constexpr Type kType = Type::native_sample;
  static constexpr uint32_t kMaxRegisters = 32;
  int64_t time;
  uint64_t pc, sp;
  uint64_t registers[kMaxRegisters];  ///< By DWARF number.
  uint32_t register_count, thread;
};

/// Sent by `gpuwhy capture` in place of a `Hello`. The recorder answers, and hangs up once the file holds that time.
struct Capture {
  static constexpr Type kType = Type::capture;
  int64_t duration;
  uint32_t version;
};

/// Tail: the recording's path.
struct Capturing {
  static constexpr Type kType = Type::capturing;
  int64_t from;  ///< Since the recording began.
};

template <class Message>
void append(std::string& out, const Message& message, std::string_view tail = {}) {
  static_assert(std::is_trivially_copyable_v<Message>);
  tail = tail.substr(0, kMaxMessageSize - sizeof message);
  std::array<char, sizeof(Header) + sizeof message> bytes;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  const Header header{Message::kType, static_cast<uint32_t>(sizeof message + tail.size())};
  std::memcpy(bytes.data(), &header, sizeof header);
  std::memcpy(&bytes[sizeof header], &message, sizeof message);
  out.append(bytes.data(), bytes.size());
  if (!tail.empty()) out.append(tail);
}

/// One message, not yet decoded.
struct Envelope {
  Type type;
  std::string_view body;

  /// Takes the struct off the front of `body`, which leaves the tail.
  template <class Message>
  std::optional<Message> open() {
    if (type != Message::kType || body.size() < sizeof(Message)) return std::nullopt;
    Message message;
    std::memcpy(&message, body.data(), sizeof message);
    body.remove_prefix(sizeof message);
    return message;
  }
};

/// Takes the first message off `bytes`, if all of it is there.
inline std::optional<Envelope> take(std::string_view& bytes) {
  Header header{};
  if (bytes.size() < sizeof header) return std::nullopt;
  std::memcpy(&header, bytes.data(), sizeof header);
  if (bytes.size() - sizeof header < header.size) return std::nullopt;
  const Envelope envelope{header.type, bytes.substr(sizeof header, header.size)};
  bytes.remove_prefix(sizeof header + header.size);
  return envelope;
}

}  // namespace gpuwhy::wire
