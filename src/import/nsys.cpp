// What `nsys export --type sqlite` writes. Any table and many columns can be missing.
#include <fmt/core.h>

#include "base/text.hpp"
#include "import/importers.hpp"
#include "import/nsys_export.hpp"
#include "model/call_kinds.hpp"
#include "model/launches.hpp"

namespace gpuwhy {
namespace {

using nsys::Export;
using sqlite::Rows;

/// ENUM_CUDA_MEM_KIND counts from pageable, and ends in unknown.
MemoryKind memory_kind(const Rows& rows, int column) {
  const int64_t kind = rows.integer(column);
  return rows.is_null(column) || kind < 0 || kind > 6 ? MemoryKind::unknown : static_cast<MemoryKind>(kind + 1);
}

/// From ENUM_CUDA_MEMCPY_OPER's three CUDA_MEMCPY_KIND_UVM kinds.
std::optional<MigrationKind> migration_kind(int64_t kind) {
  constexpr int64_t kFirst = 11;
  constexpr MigrationKind kKinds[] = {MigrationKind::to_device, MigrationKind::to_host, MigrationKind::peer};
  return kind >= kFirst && kind - kFirst < std::ssize(kKinds) ? std::optional(kKinds[kind - kFirst]) : std::nullopt;
}

/// In ENUM_CUDA_UNIF_MEM_MIGRATION. Its PREFETCH is the driver's own guess.
constexpr int64_t kMigratedByUser = 1;

/// From the rest of ENUM_CUDA_MEMCPY_OPER.
Direction direction_of(int64_t kind) {
  using enum Direction;
  constexpr Direction kDirections[] = {unknown,   to_device, to_host,   to_device, to_host, on_device,
                                       on_device, on_device, on_device, on_host,   peer};
  return kind >= 0 && kind < std::ssize(kDirections) ? kDirections[kind] : unknown;
}

uint32_t small(const Rows& rows, int column) { return static_cast<uint32_t>(rows.integer(column)); }
bool is_given(const Rows& rows, int column) { return !rows.is_null(column) && small(rows, column) != UINT32_MAX; }

/// Calls `complete(rows, operation)` for each row of a table of GPU work, and keeps those that it returns true for.
/// The columns in `more` count from 7.
template <class Complete, class... Columns>
void read_operations(Export& from, std::string_view table, OperationKind kind, Complete complete, Columns... more) {
  auto rows = from.database.select(
      table, {"start", "end", "deviceId", "contextId", "streamId", "correlationId", "globalPid", more...});
  while (rows.next()) {
    const auto time = from.time(rows);
    if (!time) continue;
    Operation operation{.start = time->start,
                        .end = time->end,
                        .correlation = static_cast<uint64_t>(rows.integer(5)),
                        .process = from.process(rows.integer(6)),
                        .device = from.device(rows.integer(2)),
                        .kind = kind};
    if (!complete(rows, operation)) continue;
    operation.stream = from.interner.stream(operation.process, operation.device, small(rows, 3), small(rows, 4));
    from.recording.operations.push_back(operation);
  }
}

void read_work(Export& from) {
  StringPool& strings = from.recording.strings;
  const auto kernel = [&](const Rows& rows, Operation& operation) {
    for (int column = 7; column <= 9 && operation.name == StringId::none; ++column)
      operation.name = strings.intern(from.string(rows, column));
    operation.shape =
        from.interner.shape({small(rows, 10), small(rows, 11), small(rows, 12), small(rows, 13), small(rows, 14),
                             small(rows, 15), small(rows, 16), small(rows, 17), small(rows, 18)});
    return true;
  };
  read_operations(from, "CUPTI_ACTIVITY_KIND_KERNEL", OperationKind::kernel, kernel, "demangledName", "mangledName",
                  "shortName", "gridX", "gridY", "gridZ", "blockX", "blockY", "blockZ", "registersPerThread",
                  "staticSharedMemory", "dynamicSharedMemory");

  const auto copy = [&](const Rows& rows, Operation& operation) {
    operation.bytes = rows.reading(7);
    if (const auto kind = migration_kind(rows.integer(8))) {
      const bool names_peer = kind == MigrationKind::peer && is_given(rows, 11);
      from.recording.migrations.push_back({.start = operation.start,
                                           .end = operation.end,
                                           .process = operation.process,
                                           .device = names_peer ? from.device(rows.integer(11)) : operation.device,
                                           .kind = *kind,
                                           .bytes = operation.bytes,
                                           .prefetch = rows.integer(13) == kMigratedByUser});
      return false;
    }
    operation.direction = direction_of(rows.integer(8));
    operation.source = memory_kind(rows, 9);
    operation.destination = memory_kind(rows, 10);
    // A peer copy runs on either of its two GPUs.
    const int other = rows.integer(11) == rows.integer(2) ? 12 : 11;
    if (operation.direction == Direction::peer && is_given(rows, other))
      operation.peer = from.device(rows.integer(other));
    return true;
  };
  read_operations(from, "CUPTI_ACTIVITY_KIND_MEMCPY", OperationKind::copy, copy, "bytes", "copyKind", "srcKind",
                  "dstKind", "dstDeviceId", "srcDeviceId", "migrationCause");

  const auto fill = [&](const Rows& rows, Operation& operation) {
    operation.bytes = rows.reading(7);
    operation.destination = memory_kind(rows, 8);
    return true;
  };
  read_operations(from, "CUPTI_ACTIVITY_KIND_MEMSET", OperationKind::memset, fill, "bytes", "memKind");

  const auto graph = [&](const Rows& rows, Operation& operation) {
    operation.name = strings.intern(fmt::format("graph {}", rows.integer(7)));
    return true;
  };
  read_operations(from, "CUPTI_ACTIVITY_KIND_GRAPH_TRACE", OperationKind::graph, graph, "graphId");
}

void read_page_faults(Export& from) {
  auto on_gpu = from.database.select("CUDA_UM_GPU_PAGE_FAULT_EVENTS",
                                     {"start", "end", "globalPid", "deviceId", "numberOfPageFaults"});
  while (on_gpu.next()) {
    const auto time = from.time(on_gpu);
    if (!time) continue;
    from.recording.migrations.push_back({.start = time->start,
                                         .end = time->end,
                                         .process = from.process(on_gpu.integer(2)),
                                         .device = from.device(on_gpu.integer(3)),
                                         .kind = MigrationKind::gpu_fault,
                                         .faults = on_gpu.reading(4)});
  }
  auto on_cpu = from.database.select("CUDA_UM_CPU_PAGE_FAULT_EVENTS", {"start", "start", "globalPid"});
  while (on_cpu.next()) {
    const auto time = from.time(on_cpu);
    if (!time) continue;
    from.recording.migrations.push_back({.start = time->start,
                                         .end = time->end,
                                         .process = from.process(on_cpu.integer(2)),
                                         .kind = MigrationKind::cpu_fault,
                                         .faults = 1.0});
  }
}

void read_calls(Export& from) {
  std::vector<Call>& calls = from.recording.calls;
  for (const std::string_view table : {"CUPTI_ACTIVITY_KIND_RUNTIME", "CUPTI_ACTIVITY_KIND_DRIVER"}) {
    auto rows = from.database.select(table, {"start", "end", "globalTid", "correlationId", "nameId", "returnValue"});
    while (rows.next()) {
      const auto time = from.time(rows);
      if (!time) continue;
      const std::string_view name = plain_call_name(from.string(rows, 4));
      from.calling_threads.insert(rows.integer(2));
      calls.push_back({time->start, time->end, static_cast<uint64_t>(rows.integer(3)),
                       from.recording.strings.intern(name), from.process(rows.integer(2)),
                       nsys::thread_of(rows.integer(2)), small(rows, 5), classify_call(name)});
    }
  }
  // Old exports have a second row for a call, to hold its backtrace. The outer of the two stays.
  const auto identity = [](const Call& call) { return std::tuple(call.process, call.correlation, call.name); };
  std::ranges::sort(calls, {}, [&](const Call& call) { return std::tuple(identity(call), call.start, -call.end); });
  const auto repeats = std::ranges::unique(calls, [&](const Call& a, const Call& b) {
    return a.correlation != 0 && identity(a) == identity(b) && a.thread == b.thread;
  });
  calls.erase(repeats.begin(), repeats.end());
}

void read_targets(Export& from) {
  for (const std::string_view table : {"CUPTI_ACTIVITY_KIND_SYNCHRONIZATION", "CUPTI_ACTIVITY_KIND_CUDA_EVENT"}) {
    auto rows = from.database.select(table, {"correlationId", "globalPid", "contextId", "streamId", "eventId"});
    while (rows.next()) {
      const ProcessId process = from.process(rows.integer(1));
      const StreamId stream =
          is_given(rows, 3) ? from.interner.stream(process, {}, small(rows, 2), small(rows, 3)) : StreamId::none;
      from.recording.call_targets.push_back(
          {0, static_cast<uint64_t>(rows.integer(0)), process, stream, is_given(rows, 4) ? small(rows, 4) + 1 : 0});
    }
  }
  // Not every version times these rows, so each takes its call's time.
  const CallIndex calls(from.recording);
  std::erase_if(from.recording.call_targets,
                [&](const CallTarget& target) { return calls.find(target.process, target.correlation) == kNoIndex; });
  for (CallTarget& target : from.recording.call_targets)
    target.time = from.recording.calls[calls.find(target.process, target.correlation)].start;
}

void read_stream_kinds(Export& from) {
  std::map<std::tuple<int32_t, uint32_t, uint32_t>, StreamKind> kinds;
  auto rows = from.database.select("TARGET_INFO_CUDA_STREAM", {"processId", "contextId", "streamId", "flag"});
  while (rows.next()) {
    // ENUM_CUPTI_STREAM_TYPE is numbered as StreamKind is.
    if (small(rows, 3) <= static_cast<uint32_t>(StreamKind::legacy_default))
      kinds[{small(rows, 0), small(rows, 1), small(rows, 2)}] = static_cast<StreamKind>(small(rows, 3));
  }
  for (const StreamId id : from.recording.streams.ids()) {
    Stream& stream = from.recording.streams.edit(id);
    stream.kind = kinds[{from.recording.processes[stream.process].pid, stream.context, stream.number}];
  }
}

void read_allocations(Export& from) {
  auto rows = from.database.select("CUDA_GPU_MEMORY_USAGE_EVENTS",
                                   {"start", "start", "address", "bytes", "correlationId", "localMemoryPoolSize",
                                    "globalPid", "deviceId", "memKind", "memoryOperationType"});
  while (rows.next()) {
    if (!from.time(rows)) continue;
    const MemoryKind memory = memory_kind(rows, 8);
    const bool on_host = memory == MemoryKind::pinned || memory == MemoryKind::pageable || !is_given(rows, 7);
    from.recording.allocations.push_back(
        {rows.integer(0), static_cast<uint64_t>(rows.integer(2)), static_cast<uint64_t>(rows.integer(3)),
         static_cast<uint64_t>(rows.integer(4)), rows.reading(5), from.process(rows.integer(6)),
         on_host ? DeviceId::none : from.device(rows.integer(7)), memory, rows.integer(9) == 1});
  }
}

void read_delays(Export& from) {
  for (const std::string_view table : {"CUPTI_ACTIVITY_KIND_OVERHEAD", "PROFILER_OVERHEAD"}) {
    for (auto rows = from.database.select(table, {"start", "end", "globalTid", "overheadType"}); rows.next();) {
      if (!from.calling_threads.contains(rows.integer(2)) || !from.time(rows)) continue;
      const int64_t type = rows.integer(3);  // From ENUM_CUPTI_OVERHEAD_TYPE.
      const DelayKind kind = type == 2                ? DelayKind::jit
                             : type == 6 || type == 7 ? DelayKind::loading
                             : type == 8              ? DelayKind::queue_full
                                                      : DelayKind::tracer;
      from.recording.delays.push_back(
          {rows.integer(0), rows.integer(1), from.process(rows.integer(2)), nsys::thread_of(rows.integer(2)), kind});
    }
  }
}

/// Activities number devices as CUDA does in their process, and TARGET_INFO_GPU has numbers of its own.
std::map<DeviceId, std::set<int64_t>> gpus_behind_devices(Export& from) {
  std::set<std::pair<int64_t, int64_t>> used;
  for (const Stream& stream : from.recording.streams.rows())
    used.emplace(from.recording.processes[stream.process].pid, from.recording.devices[stream.device].index);
  std::map<DeviceId, std::set<int64_t>> gpus;
  for (auto rows = from.database.select("TARGET_INFO_CUDA_DEVICE", {"pid", "cudaId", "gpuId"}); rows.next();) {
    if (!rows.is_null(2) && rows.integer(1) >= 0 && used.contains({rows.integer(0), rows.integer(1)}))
      gpus[from.device(rows.integer(1))].insert(rows.integer(2));
  }
  return gpus;
}

void describe_devices(Export& from, StringId host) {
  Recording& recording = from.recording;
  auto gpus = gpus_behind_devices(from);
  for (const DeviceId id : recording.devices.ids()) {
    Device& device = recording.devices.edit(id);
    device.host = host;
    if (gpus[id].size() > 1) {
      recording.add_notice(fmt::format(
          "GPU {} is {} GPUs here, which processes with different CUDA_VISIBLE_DEVICES gave one number. Its idle time "
          "is only that in which all of them were idle.",
          device.index, gpus[id].size()));
    }
    auto rows = from.database.select(
        "TARGET_INFO_GPU", {"id", "cuDevice", "name", "uuid", "busLocation", "computeMajor", "computeMinor", "smCount",
                            "maxWarpsPerSm", "threadsPerWarp", "maxBlocksPerSm", "maxRegistersPerSm", "maxShmemPerSm",
                            "asyncEngines", "totalMemory", "memoryBandwidth", "clockRate"});
    while (rows.next()) {
      const int64_t number = rows.integer(rows.is_null(1) ? 0 : 1);
      if (gpus[id].empty() ? number != device.index : rows.integer(0) != *gpus[id].begin()) continue;
      device.name = recording.strings.intern(rows.text(2));
      if (!rows.text(3).empty()) device.uuid = recording.strings.intern(fmt::format("GPU-{}", rows.text(3)));
      device.pci_bus = recording.strings.intern(rows.text(4));
      device.compute_capability = *rows.reading(5) + (*rows.reading(6) / 10);
      device.multiprocessors = rows.reading(7);
      device.threads_per_multiprocessor = *rows.reading(8) * *rows.reading(9);
      device.blocks_per_multiprocessor = rows.reading(10);
      device.registers_per_multiprocessor = rows.reading(11);
      device.shared_bytes_per_multiprocessor = rows.reading(12);
      device.copy_engines = rows.reading(13);
      device.memory_bytes = rows.reading(14);
      device.memory_bytes_per_s = rows.reading(15);
      device.max_sm_clock_mhz = *rows.reading(16) / 1e6;
    }
  }
}

/// Of the machine and the processes only names are kept: the tables beside them hold whole environments.
void describe_machine(Export& from) {
  Recording& recording = from.recording;
  StringId host{};
  for (auto rows = from.database.select("TARGET_INFO_SYSTEM_ENV", {"name", "value"}); rows.next();) {
    if (rows.text(0) == "Hostname") host = recording.strings.intern(rows.text(1));
  }
  for (const ProcessId id : recording.processes.ids()) recording.processes.edit(id).host = host;
  for (auto rows = from.database.select("PROCESSES", {"globalPid", "name"}); rows.next();) {
    if (from.has_process(rows.integer(0)))
      recording.processes.edit(from.process(rows.integer(0))).command = recording.strings.intern(rows.text(1));
  }
  describe_devices(from, host);
}

const char* what_is_lacking(const Recording& recording, bool sampled) {
  if (recording.operations.empty()) {
    return "This export holds no GPU work: either the program gave none, or Nsight Systems did not trace it. It needs "
           "`cuda` among its --trace options.";
  }
  return sampled ? "An Nsight Systems export gives no source lines, clocks or power."
                 : "An Nsight Systems export gives no source lines, clocks or power. This one has no CPU samples "
                   "either, so only NVTX ranges and calls tell what the host did.";
}

bool is_nsys_export(Source& source) {
  return source.database() != nullptr && source.database()->has_table("StringIds");
}

Opened read_nsys_export(Source& source) {
  Export from(*source.database());
  read_work(from);
  read_page_faults(from);
  read_calls(from);
  read_targets(from);
  read_stream_kinds(from);
  read_allocations(from);
  read_delays(from);
  const bool sampled = nsys::read_host(from);
  describe_machine(from);

  Recording& recording = from.recording;
  recording.add_fact(FactKey::source, "Nsight Systems");
  const auto is_torchs = [](const std::string& name) { return contains(name, "at::native::"); };
  if (!recording.fact(FactKey::framework) && std::ranges::any_of(recording.strings.rows(), is_torchs))
    recording.add_fact(FactKey::framework, "pytorch");
  if (from.unsound > 0) recording.add_loss(LossKind::unreadable_events, static_cast<double>(from.unsound));
  recording.add_notice(what_is_lacking(recording, sampled));
  auto start = from.database.select("TARGET_INFO_SESSION_START_TIME", {"utcEpochNs"});
  mark_traced_throughout(recording,
                         start.next() ? std::optional(std::clamp<Nanos>(start.integer(0), 0, kForever)) : std::nullopt);
  return std::move(recording);
}

}  // namespace

const Importer kNsysExportImporter{.kind = "a database",
                                   .tool = "Nsight Systems",
                                   .extension = ".sqlite",
                                   .database = "Nsight Systems' export",
                                   .recognises = is_nsys_export,
                                   .read = read_nsys_export};

}  // namespace gpuwhy
