// What happened, one row an event. Enumerators are stored in files: add new ones at the end.
#pragma once

#include "model/types.hpp"

namespace gpuwhy {

enum class OperationKind : uint8_t { kernel, graph, copy, memset };
enum class Direction : uint8_t { unknown, to_device, to_host, on_device, on_host, peer };

/// Numbered as CUPTI's CUpti_ActivityMemoryKind.
enum class MemoryKind : uint8_t { unknown, pageable, pinned, device, array, managed, device_static, managed_static };

/// Work on a GPU.
struct Operation {
  Nanos start = 0;
  Nanos end = 0;
  uint64_t correlation = 0;  ///< That of the call that launched it, within the process. 0 is unknown.
  Reading bytes;             ///< Of a copy or memset.
  StringId name{};           ///< A kernel's symbol as the driver gives it, which may be mangled.
  ShapeId shape{};
  StreamId stream{};
  ProcessId process{};
  DeviceId device{};
  DeviceId peer{};       ///< Where a peer copy goes.
  uint32_t channel = 0;  ///< The hardware queue, plus one. 0 is unknown.
  OperationKind kind{};
  Direction direction{};
  MemoryKind source{};
  MemoryKind destination{};  ///< Also the memory of a memset.

  Nanos duration() const { return end - start; }
  bool crosses_link() const { return direction == Direction::to_device || direction == Direction::to_host; }
  bool pageable() const { return source == MemoryKind::pageable || destination == MemoryKind::pageable; }
};

inline bool computes(const Operation& operation) {
  return operation.kind == OperationKind::kernel || operation.kind == OperationKind::graph;
}

enum class CallKind : uint8_t {
  other,
  launch,  ///< A kernel or a graph.
  copy,    ///< Returns when the host's memory may be used again.
  copy_async,
  memset,
  sync_device,
  sync_stream,
  sync_event,
  event_record,
  stream_wait,
  allocate,  ///< Device, managed or pinned memory, not in stream order.
  free,
  allocate_async,
  free_async,
  load,           ///< A module or library is loaded, or a graph instantiated.
  host_function,  ///< A callback is put in a stream.
};

/// A call of the CUDA runtime or driver API.
struct Call {
  Nanos start = 0;
  Nanos end = 0;
  uint64_t correlation = 0;
  StringId name{};  ///< Without CUPTI's version suffix: see `plain_call_name`.
  ProcessId process{};
  ThreadId thread = 0;
  uint32_t result = 0;  ///< The cudaError_t or CUresult.
  CallKind kind{};
  StackId stack{};     ///< The thread's own, Python's or else native.
  uint32_t graph = 0;  ///< The number, within the process, of the graph whose kernels it launched. 0 is none.

  Nanos duration() const { return end - start; }
};

/// What a launch of a graph takes while nothing traces it: the medians of a few.
struct GraphTiming {
  Nanos time = 0;
  ProcessId process{};
  uint32_t graph = 0;
  Reading call_ns;
  Reading gpu_ns;  ///< From an event before the launch to one after it.
};

/// An operation whose operator is known. Only a few steps are labelled, and they stand for all the others.
struct Label {
  Nanos time = 0;  ///< Of its launch.
  uint64_t correlation = 0;
  uint64_t run = 0;  ///< The same, within the process, for all that one call of an operator launched.
  Nanos gpu_ns = 0;
  OperatorId op{};
  StringId name{};  ///< This and the rest are as in its `Operation`.
  ShapeId shape{};
  ProcessId process{};
  DeviceId device{};
  OperationKind kind{};
};

/// The stream and event that a sync, event record or stream wait concerned. Joined to its call by `correlation`.
struct CallTarget {
  Nanos time = 0;
  uint64_t correlation = 0;
  ProcessId process{};
  StreamId stream{};
  uint32_t event = 0;  ///< Plus one. 0 is none.
};

struct Allocation {
  Nanos time = 0;
  uint64_t address = 0;
  uint64_t bytes = 0;
  uint64_t correlation = 0;
  Reading pool_bytes;  ///< The size of its stream-ordered pool afterwards, if it has one.
  ProcessId process{};
  DeviceId device{};
  MemoryKind memory{};
  bool release = false;
  StackId stack{};  ///< That made it.
};

/// What a framework's allocator holds on one GPU. There is a row only where that has changed.
struct TensorSample {
  Nanos time = 0;
  ProcessId process{};
  DeviceId device{};
  StringId framework{};
  Reading live_bytes;
  Reading least_bytes, most_bytes;  ///< Live since the row before.
  Reading peak_bytes;               ///< Live at any time so far.
  Reading reserved_bytes;           ///< The most since the row before.
  Reading room_bytes;               ///< What it has reserved, and what is free on the GPU.
  Reading limit_bytes;              ///< What it has been told that it may reserve.

  // Parts of `most_bytes`.
  Reading weights_bytes, gradients_bytes, optimizer_bytes, activations_bytes;
};

enum class MemoryPart : uint8_t { other, weights, gradients, optimizer, activations };

enum class Occasion : uint8_t {
  peak,     ///< The highest so far.
  failure,  ///< That of the same time.
  growth,   ///< Only what piles up is listed.
};

/// The live tensors that one stack made, at one moment. Those that were not followed have one row with no blocks.
struct Holding {
  Nanos time = 0;
  ProcessId process{};
  DeviceId device{};
  Occasion occasion{};
  MemoryPart part{};
  StackId stack{};
  StringId module{};
  uint64_t bytes = 0;
  uint32_t blocks = 0;
  uint32_t rounds = 0;  ///< Where they pile up: of how many rounds of a loop they are. Otherwise 0.
};

/// An allocation or a release of a framework's, from the first steps of a process, for replaying with another batch.
struct TensorEvent {
  Nanos time = 0;
  ProcessId process{};
  DeviceId device{};
  uint32_t block = 0;
  uint64_t bytes = 0;      ///< 0 for a release.
  bool scales = false;     ///< With the batch.
  bool workspace = false;  ///< cuDNN does without it where it does not fit.
};

/// A request for a GPU's memory that could not be met.
struct MemoryFailure {
  Nanos time = 0;
  ProcessId process{};
  DeviceId device{};
  StringId framework{};  ///< That gave up. None for a call of the driver, which may be tried again.
  StackId stack{};
  Reading requested_bytes;
  Reading live_bytes, reserved_bytes, limit_bytes;  ///< The framework's.
  Reading free_bytes;                               ///< On the GPU.
};

enum class MigrationKind : uint8_t { to_device, to_host, peer, gpu_fault, cpu_fault };

/// The driver moves pages of managed memory, or a processor waits for them. It is in no stream and follows no launch.
struct Migration {
  Nanos start = 0;
  Nanos end = 0;  ///< A fault of the CPU has no length.
  ProcessId process{};
  DeviceId device{};  ///< Where a peer move goes. None for a fault of the CPU.
  MigrationKind kind{};
  Reading bytes;          ///< Of a move.
  Reading faults;         ///< Of a fault. A GPU's are served in groups.
  bool prefetch = false;  ///< The program asked for the move.
};

enum class RangeKind : uint8_t { range, mark, step, epoch, framework_operator };

/// A named stretch of host time: an NVTX range, or a framework's annotation.
struct Range {
  Nanos start = 0;
  Nanos end = 0;
  StringId name{};
  StringId domain{};
  ProcessId process{};
  ThreadId thread = 0;
  RangeKind kind{};
};

enum class DelayKind : uint8_t { jit, loading, queue_full, tracer };

/// Time inside a call that the driver or CUPTI accounts for.
struct Delay {
  Nanos start = 0;
  Nanos end = 0;
  ProcessId process{};
  ThreadId thread = 0;
  DelayKind kind{};
};

/// One reading of a GPU. Costly metrics are read less often, and are unknown in the rows between.
struct Sample {
  Nanos time = 0;
  DeviceId device{};
#define METRIC(name, ...) Reading name;
#include "model/metrics.def"
#undef METRIC
};

/// One reading of one NVLink. The counters are the driver's, which everyone shares: take differences.
struct NvLinkSample {
  Nanos time = 0;
  DeviceId device{};
  uint32_t number = 0;
  Reading active;  ///< 1 or 0.
  Reading tx_bytes;
  Reading rx_bytes;
  Reading errors;  ///< Of every kind.
};

enum class DeviceEventKind : uint8_t { xid, lost };

/// A fault of a GPU.
struct DeviceEvent {
  Nanos time = 0;
  DeviceId device{};
  DeviceEventKind kind{};
  Reading code;  ///< The Xid's number.
};

/// One entry of the driver's list of the processes on a GPU.
struct ProcessSample {
  Nanos time = 0;
  DeviceId device{};
  uint32_t driver_pid = 0;  ///< May belong to another PID namespace.
  ProcessId process{};      ///< None until it is matched.
  Reading memory_bytes;
  Reading utilization_pct;
  Reading peak_memory_bytes;  ///< The driver's own maximum since the process began, where accounting is on.
};

enum class ThreadState : uint8_t {
  unknown,
  running,  ///< On a CPU, or waiting for one.
  collecting_garbage,
  sleeping,
  lock,  ///< A futex: a mutex, condition, semaphore or queue.
  gil,
  file_read,
  file_write,
  network,   ///< On a connection that the process opened.
  requests,  ///< On a listening socket, a connection accepted from one, or the terminal.
  pipe,
  child,
  other_wait,
};

/// Where a thread was, and what it was doing.
struct HostSample {
  Nanos time = 0;
  ProcessId process{};
  ThreadId thread = 0;
  StackId stack{};
  ThreadId gil_holder = 0;  ///< Where the state is `gil`; and in a thread that runs, itself if it is seen to hold it.
  ThreadState state{};
};

/// What a thread, or with `thread` 0 a whole process, used between two times.
struct Usage {
  Nanos start = 0;
  Nanos end = 0;
  ProcessId process{};
  ThreadId thread = 0;
  Reading cpu_us;
  Reading system_us;  ///< The part of `cpu_us` in the kernel, which counts it in whole ticks.
  Reading queued_us;  ///< Ready to run, with no CPU to run on.
  Reading read_bytes;
  Reading written_bytes;
};

/// The NUMA node that a thread ran on; or, with `thread` 0, one that holds `pinned_bytes` of the process's pinned
/// memory. A machine with one node has no such rows.
struct Placement {
  Nanos time = 0;
  ProcessId process{};
  ThreadId thread = 0;
  uint32_t node = 0;
  Reading pinned_bytes;
};

/// The wall clock at a point of the recording's own clock.
struct ClockAnchor {
  Nanos time = 0;
  Nanos wall_clock = 0;  ///< Since the Unix epoch.
};

/// A named value about a process, or about the whole recording. docs/file-format.md lists the keys.
struct Fact {
  Nanos time = 0;
  ProcessId process{};
  StringId key{};
  StringId value{};
};

/// A sentence for the user on what the recording lacks, and why.
struct Notice {
  Nanos time = 0;
  ProcessId process{};
  StringId text{};
};

/// Something that should have been recorded and was not.
struct Loss {
  Nanos time = 0;
  ProcessId process{};
  StringId name{};
  Reading count;  ///< Unknown where not even the number is known.
};

}  // namespace gpuwhy
