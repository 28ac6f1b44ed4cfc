#include "nvprof/output/database.hpp"

#include <fmt/format.h>
#include <sqlite3.h>

#include <filesystem>
#include <memory>

#include "base/error.hpp"
#include "base/text.hpp"
#include "nvprof/import/calls.hpp"

namespace gpuwhy::nvprof {
namespace {

constexpr int kSchemaVersion = 16;
constexpr int kThreadsPerWarp = 32;

// The columns of schema 16, in the order that nvprof reads them. "name:N" is a BLOB of N bytes: nvprof drops without a
// word a row that has a number there.
constexpr std::string_view kDeviceColumns =
    "flags globalMemoryBandwidth globalMemorySize constantMemorySize l2CacheSize numThreadsPerWarp coreClockRate "
    "numMemcpyEngines numMultiprocessors maxIPC maxWarpsPerMultiprocessor maxBlocksPerMultiprocessor "
    "maxSharedMemoryPerMultiprocessor maxRegistersPerMultiprocessor maxRegistersPerBlock maxSharedMemoryPerBlock "
    "maxThreadsPerBlock maxBlockDimX maxBlockDimY maxBlockDimZ maxGridDimX maxGridDimY maxGridDimZ "
    "computeCapabilityMajor computeCapabilityMinor id eccEnabled uuid:16 name isCudaVisible";
constexpr std::string_view kKernelColumns =
    "cacheConfig:1 sharedMemoryConfig registersPerThread partitionedGlobalCacheRequested "
    "partitionedGlobalCacheExecuted start end completed deviceId contextId streamId gridX gridY gridZ blockX blockY "
    "blockZ staticSharedMemory dynamicSharedMemory localMemoryPerThread localMemoryTotal correlationId gridId name "
    "queued submitted launchType isSharedMemoryCarveoutRequested sharedMemoryCarveoutRequested sharedMemoryExecuted "
    "graphNodeId shmemLimitConfig graphId pAccessPolicyWindow:8";
constexpr std::string_view kCopyColumns =
    "copyKind srcKind dstKind flags bytes start end deviceId contextId streamId correlationId runtimeCorrelationId "
    "graphNodeId graphId";
constexpr std::string_view kPeerCopyColumns =
    "copyKind srcKind dstKind flags bytes start end deviceId contextId streamId srcDeviceId srcContextId dstDeviceId "
    "dstContextId correlationId graphNodeId graphId";
constexpr std::string_view kMemsetColumns =
    "value bytes start end deviceId contextId streamId correlationId flags memoryKind graphNodeId graphId";
constexpr std::string_view kCallColumns = "cbid start end processId threadId correlationId returnValue";
constexpr std::string_view kMemoryColumns =
    "memoryOperationType memoryKind correlationId address bytes timestamp PC processId deviceId contextId streamId "
    "name isAsync memoryPoolConfig:32";

using Statement = std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>;

class Connection {
 public:
  /// It takes no locks, which network file systems may lack: nobody else has the file yet.
  explicit Connection(const std::string& path) : handle_(nullptr, sqlite3_close_v2) {
    sqlite3* handle = nullptr;
    const int status = sqlite3_open_v2(std::filesystem::absolute(path).c_str(), &handle,
                                       SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, "unix-none");
    handle_.reset(handle);
    check(status);
  }

  void run(const std::string& sql) { check(sqlite3_exec(handle_.get(), sql.c_str(), nullptr, nullptr, nullptr)); }

  Statement prepare(const std::string& sql) {
    sqlite3_stmt* statement = nullptr;
    check(sqlite3_prepare_v2(handle_.get(), sql.c_str(), -1, &statement, nullptr));
    return {statement, sqlite3_finalize};
  }

  void check(int status) const {
    if (status != SQLITE_OK && status != SQLITE_DONE) throw Error(sqlite3_errmsg(handle_.get()));
  }

 private:
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
};

/// Creates a table, and adds rows that have values for the `given` columns, or else for all, and zeros in the others.
class TableWriter {
 public:
  TableWriter(Connection& connection, std::string_view table, std::string_view columns, std::string_view given)
      : connection_(connection), insert_(nullptr, sqlite3_finalize) {
    std::vector<std::string_view> parameters = split(given, " ");
    std::string definition = "_id_ INTEGER PRIMARY KEY AUTOINCREMENT";
    std::string values = "NULL";
    for (const std::string_view column : split(columns, " ")) {
      const std::vector<std::string_view> parts = split(column, ":");
      if (given.empty()) parameters.push_back(parts[0]);
      const auto parameter = std::ranges::find(parameters, parts[0]);
      definition += fmt::format(", {} {} NOT NULL", parts[0], parts.size() > 1 ? "BLOB" : "INT");
      values += parameter != parameters.end() ? fmt::format(", ?{}", parameter - parameters.begin() + 1)
                : parts.size() > 1            ? fmt::format(", zeroblob({})", parts[1])
                                              : ", 0";
    }
    const std::string name = (table == kNewerCallsTable ? "" : "CUPTI_ACTIVITY_KIND_") + std::string(table);
    connection.run(fmt::format("CREATE TABLE {}({})", name, definition));
    insert_ = connection.prepare(fmt::format("INSERT INTO {} VALUES({})", name, values));
  }

  template <class... Values>
  void add(const Values&... values) {
    int parameter = 0;
    (bind(++parameter, values), ...);
    connection_.check(sqlite3_step(insert_.get()));
    sqlite3_reset(insert_.get());
  }

 private:
  template <class Value>
  void bind(int parameter, const Value& value) {
    if constexpr (requires { value.data(); }) {
      sqlite3_bind_blob(insert_.get(), parameter, value.data(), sizeof value, SQLITE_STATIC);
    } else if constexpr (std::is_same_v<Value, Reading>) {
      sqlite3_bind_int64(insert_.get(), parameter, std::llround(value.value_or(0)));
    } else if constexpr (std::is_same_v<Value, uint32_t>) {
      sqlite3_bind_int(insert_.get(), parameter, static_cast<int32_t>(value));
    } else {
      sqlite3_bind_int64(insert_.get(), parameter, static_cast<int64_t>(value));
    }
  }

  Connection& connection_;
  Statement insert_;
};

std::array<uint8_t, 16> uuid_bytes(std::string_view text) {
  std::string digits(text.substr(std::min<size_t>(text.size(), sizeof "GPU")));
  std::erase(digits, '-');
  std::array<uint8_t, 16> bytes{};
  for (size_t i = 0; digits.size() == 2 * bytes.size() && i < bytes.size(); ++i) {
    bytes[i] = parse_integer<uint8_t>(std::string_view(digits).substr(2 * i, 2), 16).value_or(0);
  }
  return bytes;
}

class Writer {
 public:
  Writer(const Profile& profile, const std::string& path) : profile_(profile), connection_(path) {}

  void write() {
    connection_.run(fmt::format(
        "PRAGMA journal_mode = OFF; BEGIN; CREATE TABLE Version(version INTEGER); INSERT INTO Version VALUES({})",
        kSchemaVersion));
    write_strings();
    write_devices();
    write_streams();
    write_work();
    write_calls();
    write_markers();
    write_syncs();
    write_memory();
    write_sensors();
    connection_.run("COMMIT");
  }

 private:
  /// Numbered as CUpti_ActivityObjectKind.
  static constexpr int kProcess = 1, kThread = 2;

  TableWriter table(std::string_view name, std::string_view columns, std::string_view given = {}) {
    return {connection_, name, columns, given};
  }

  std::array<uint32_t, 3> object(ThreadId thread) const { return {static_cast<uint32_t>(profile_.pid), thread}; }

  void write_strings() {
    connection_.run(
        "CREATE TABLE StringTable(_id_ INTEGER PRIMARY KEY AUTOINCREMENT, value TEXT NOT NULL);"
        "INSERT INTO StringTable VALUES(0, '-- null --')");
    const Statement insert = connection_.prepare("INSERT INTO StringTable VALUES(NULL, ?)");
    for (const std::string& text : profile_.strings.rows()) {
      sqlite3_bind_text(insert.get(), 1, text.data(), static_cast<int>(text.size()), SQLITE_STATIC);
      connection_.check(sqlite3_step(insert.get()));
      sqlite3_reset(insert.get());
    }
    table("NAME", "objectKind objectId:12 name").add(kProcess, object(0), profile_.command);
  }

  void write_devices() {
    TableWriter devices =
        table("DEVICE", kDeviceColumns,
              "id name uuid computeCapabilityMajor computeCapabilityMinor numMultiprocessors numThreadsPerWarp "
              "maxWarpsPerMultiprocessor maxBlocksPerMultiprocessor maxRegistersPerMultiprocessor "
              "maxSharedMemoryPerMultiprocessor numMemcpyEngines globalMemorySize globalMemoryBandwidth coreClockRate "
              "isCudaVisible");
    for (const auto& [ordinal, device] : profile_.devices) {
      const long long capability = std::llround(device.compute_capability.value_or(0) * 10);
      devices.add(ordinal, device.name, uuid_bytes(profile_.text(device.uuid)), capability / 10, capability % 10,
                  device.multiprocessors, kThreadsPerWarp,
                  Reading(*device.threads_per_multiprocessor / kThreadsPerWarp), device.blocks_per_multiprocessor,
                  device.registers_per_multiprocessor, device.shared_bytes_per_multiprocessor, device.copy_engines,
                  device.memory_bytes, Reading(*device.memory_bytes_per_s / 1000),
                  Reading(*device.max_sm_clock_mhz * 1000), true);
    }
  }

  void write_streams() {
    constexpr int kCuda = 1;
    std::map<uint32_t, uint32_t> null_streams;
    TableWriter streams = table("STREAM", "contextId streamId priority flag correlationId", "contextId streamId flag");
    for (const auto& [key, kind] : profile_.streams) {
      streams.add(key.first, key.second, kind);
      if (kind == StreamKind::legacy_default) null_streams[key.first] = key.second;
    }
    TableWriter contexts = table("CONTEXT", "contextId deviceId computeApiKind nullStreamId");
    for (const auto& [context, device] : profile_.device_of_context) {
      contexts.add(context, device, kCuda, null_streams[context]);
    }
  }

  void write_work() {
    const std::string shared = "start end deviceId contextId streamId correlationId ";
    const std::string copy = shared + "bytes copyKind srcKind dstKind ";
    TableWriter kernels = table("CONCURRENT_KERNEL", kKernelColumns,
                                shared +
                                    "completed gridId name gridX gridY gridZ blockX blockY blockZ registersPerThread "
                                    "staticSharedMemory dynamicSharedMemory");
    TableWriter copies = table("MEMCPY", kCopyColumns, copy);
    TableWriter peer_copies =
        table("MEMCPY2", kPeerCopyColumns, copy + "srcDeviceId srcContextId dstDeviceId dstContextId");
    TableWriter memsets = table("MEMSET", kMemsetColumns, shared + "bytes memoryKind");
    table("KERNEL", kKernelColumns);  // Empty, but scripts that read these files query it.
    for (int64_t grid = 0; const Work& work : profile_.work) {
      const auto add_to = [&](TableWriter& rows, const auto&... rest) {
        rows.add(work.start, work.end, work.place.device, work.place.context, work.stream, work.correlation, rest...);
      };
      const Shape& shape = work.shape;
      if (work.is_kernel()) {
        add_to(kernels, work.end, ++grid, work.name, shape.grid_x, shape.grid_y, shape.grid_z, shape.block_x,
               shape.block_y, shape.block_z, shape.registers, shape.static_shared_bytes, shape.dynamic_shared_bytes);
      } else if (work.kind == WorkKind::memset) {
        add_to(memsets, work.bytes, work.destination);
      } else if (work.kind == WorkKind::copy) {
        add_to(copies, work.bytes, work.copy, work.source, work.destination);
      } else {
        add_to(peer_copies, work.bytes, work.copy, work.source, work.destination, work.from.device, work.from.context,
               work.to.device, work.to.context);
      }
    }
  }

  void write_calls() {
    TableWriter driver = table("DRIVER", kCallColumns);
    TableWriter runtime = table("RUNTIME", kCallColumns);
    TableWriter newer = table(kNewerCallsTable, "name start end processId threadId correlationId returnValue");
    for (const ApiCall& call : profile_.calls) {
      const bool known = call.id.number != 0;
      TableWriter& rows = !known ? newer : call.id.api == Api::driver ? driver : runtime;
      rows.add(known ? call.id.number : static_cast<uint32_t>(call.name), call.start, call.end, profile_.pid,
               call.thread, call.correlation, call.result);
    }
  }

  void write_markers() {
    TableWriter markers = table("MARKER", "flags timestamp id objectKind objectId:12 name domain");
    for (const Marker& marker : profile_.markers) {
      markers.add(marker.kind, marker.time, marker.id, kThread, object(marker.thread), marker.name, marker.domain);
    }
    TableWriter overheads = table("OVERHEAD", "overheadKind objectKind objectId:12 start end");
    for (const Delay& delay : profile_.delays) {
      if (delay.end == delay.start) continue;
      overheads.add(kOverheadKinds.at(static_cast<size_t>(delay.kind)), delay.thread != 0 ? kThread : kProcess,
                    object(delay.thread), delay.start, delay.end);
    }
  }

  void write_syncs() {
    TableWriter events = table("CUDA_EVENT", "correlationId contextId streamId eventId");
    TableWriter syncs = table("SYNCHRONIZATION", "type start end correlationId contextId streamId cudaEventId");
    for (const Sync& sync : profile_.syncs) {
      if (sync.kind == SyncKind::event_record) {
        events.add(sync.correlation, sync.context, sync.stream, sync.event);
      } else {
        syncs.add(sync.kind, sync.start, sync.end, sync.correlation, sync.context, sync.stream, sync.event);
      }
    }
  }

  void write_memory() {
    TableWriter memory =
        table("MEMORY2", kMemoryColumns,
              "memoryOperationType memoryKind correlationId address bytes timestamp processId deviceId");
    for (const MemoryEvent& event : profile_.memory) {
      memory.add(event.release ? 2 : 1, event.memory, event.correlation, event.address, event.bytes, event.time,
                 profile_.pid, event.device);
    }
  }

  void write_sensors() {
    TableWriter sensors = table("ENVIRONMENT", "deviceId timestamp environmentKind data:20");
    for (const Sensor& sensor : profile_.sensors) sensors.add(sensor.device, sensor.time, sensor.kind, sensor.values);
  }

  const Profile& profile_;
  Connection connection_;
};

}  // namespace

void write_database(const Profile& profile, const std::string& path) {
  try {
    Writer(profile, path).write();
  } catch (const Error& error) {
    throw Error("cannot write " + path + ": " + error.what());
  }
}

}  // namespace gpuwhy::nvprof
