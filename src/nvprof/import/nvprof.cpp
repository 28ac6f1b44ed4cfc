#include "nvprof/import/nvprof.hpp"

#include <fmt/format.h>

#include <unordered_map>

#include "model/labels.hpp"
#include "nvprof/import/calls.hpp"

namespace gpuwhy {
namespace nvprof {
namespace {

using sqlite::Rows;

/// Numbered as CUpti_ActivityObjectKind.
enum class Object : uint8_t { process = 1, thread, device, context, stream };

/// Unsigned columns are stored as signed 32-bit numbers, so that a thread's id can be negative.
uint32_t number(const Rows& row, int column) { return static_cast<uint32_t>(row.integer(column)); }

template <class Enum>
Enum enumerator(const Rows& row, int column) {
  return static_cast<Enum>(row.integer(column));
}

Reading positive(const Rows& row, int column, double scale = 1) {
  return row.integer(column) > 0 ? Reading(*row.reading(column) * scale) : Reading();
}

template <size_t Count>
std::array<uint32_t, Count> numbers_in(std::string_view blob) {
  std::array<uint32_t, Count> numbers{};
  blob.copy(reinterpret_cast<char*>(numbers.data()), sizeof numbers);
  return numbers;
}

/// A process and its thread, or a device, its context and its stream.
std::array<uint32_t, 3> object_id(std::string_view blob) { return numbers_in<3>(blob); }

class Reader {
 public:
  explicit Reader(Source& source) : database_(*source.database()) {}

  Profile read() && {
    read_strings();
    read_devices();
    read_streams();
    read_names();
    read_work();
    read_calls();
    read_markers();
    read_paging();
    read_sensors();
    read_syncs();
    read_delays();
    read_memory();
    note_unread();
    return std::move(profile_);
  }

 private:
  Rows activities(std::string_view kind, std::initializer_list<std::string_view> columns) {
    return database_.select(fmt::format("CUPTI_ACTIVITY_KIND_{}", kind), columns);
  }

  StringId string(const Rows& row, int column) const {
    const auto found = strings_.find(row.integer(column));
    return found != strings_.end() ? found->second : StringId::none;
  }

  static bool is_time(Nanos time) { return time > 0 && time < kForever; }
  static bool is_interval(Nanos start, Nanos end) { return is_time(start) && is_time(end) && start <= end; }

  void read_strings() {
    for (Rows row = database_.select("StringTable", {"_id_", "value"}); row.next();) {
      if (row.integer(0) != 0) strings_[row.integer(0)] = profile_.strings.intern(row.text(1));
    }
  }

  void read_devices() {
    for (Rows row = activities(
             "DEVICE", {"id", "name", "uuid", "computeCapabilityMajor", "computeCapabilityMinor", "numMultiprocessors",
                        "maxWarpsPerMultiprocessor", "numThreadsPerWarp", "maxBlocksPerMultiprocessor",
                        "maxRegistersPerMultiprocessor", "maxSharedMemoryPerMultiprocessor", "numMemcpyEngines",
                        "globalMemorySize", "globalMemoryBandwidth", "coreClockRate", "isCudaVisible"});
         row.next();) {
      if (!row.is_null(15) && row.integer(15) == 0) continue;
      profile_.devices[number(row, 0)] = {.name = string(row, 1),
                                          .uuid = profile_.strings.intern(uuid_text(row.blob(2))),
                                          .compute_capability = *positive(row, 3) + (*row.reading(4) / 10),
                                          .multiprocessors = positive(row, 5),
                                          .threads_per_multiprocessor = *positive(row, 6) * *positive(row, 7),
                                          .blocks_per_multiprocessor = positive(row, 8),
                                          .registers_per_multiprocessor = positive(row, 9),
                                          .shared_bytes_per_multiprocessor = positive(row, 10),
                                          .copy_engines = positive(row, 11),
                                          .memory_bytes = positive(row, 12),
                                          .memory_bytes_per_s = positive(row, 13, 1000),
                                          .max_sm_clock_mhz = positive(row, 14, 1e-3)};
    }
  }

  void read_streams() {
    for (Rows row = activities("STREAM", {"contextId", "streamId", "flag"}); row.next();) {
      profile_.streams[{number(row, 0), number(row, 1)}] = enumerator<StreamKind>(row, 2);
    }
    for (Rows row = activities("CONTEXT", {"contextId", "deviceId", "nullStreamId"}); row.next();) {
      profile_.device_of_context[number(row, 0)] = number(row, 1);
      if (number(row, 2) != 0) profile_.streams[{number(row, 0), number(row, 2)}] = StreamKind::legacy_default;
    }
  }

  void read_names() {
    for (Rows row = activities("NAME", {"objectKind", "objectId", "name"}); row.next();) {
      const auto id = object_id(row.blob(1));
      const StringId name = string(row, 2);
      switch (enumerator<Object>(row, 0)) {
        case Object::process:
          profile_.pid = static_cast<int32_t>(id[0]);
          profile_.command = name;
          break;
        case Object::thread: profile_.thread_names[id[1]] = name; break;
        case Object::device: profile_.devices[id[0]].name = name; break;
        case Object::context: profile_.context_names[id[1]] = name; break;
        case Object::stream: profile_.stream_names[{id[1], id[2]}] = name; break;
      }
    }
  }

  /// From the six columns that every kind of work starts with. Null where nvprof, too, leaves the row out.
  Work* add_work(const Rows& row, WorkKind kind) {
    const Nanos start = row.integer(0);
    const Nanos end = row.integer(1);
    Rejected& rejected = profile_.rejected;
    if (start == 0 || end == 0) {
      rejected.for_buffer_space += kind != WorkKind::serial_kernel ? 1 : 0;
      rejected.for_semaphores += kind != WorkKind::kernel && kind != WorkKind::child_kernel ? 1 : 0;
      return nullptr;
    }
    if (!is_interval(start, end) || start == end) {
      ++rejected.others;
      return nullptr;
    }
    return &profile_.work.emplace_back(
        Work{start, end, {number(row, 2), number(row, 3)}, number(row, 4), number(row, 5), kind});
  }

  void read_copies(std::string_view table, WorkKind kind) {
    for (Rows row = activities(table, {"start", "end", "deviceId", "contextId", "streamId", "correlationId", "bytes",
                                       "copyKind", "srcKind", kind == WorkKind::memset ? "memoryKind" : "dstKind",
                                       "srcDeviceId", "srcContextId", "dstDeviceId", "dstContextId"});
         row.next();) {
      Work* work = add_work(row, kind);
      if (work == nullptr) continue;
      work->bytes = row.integer(6) >= 0 ? row.reading(6) : Reading();
      work->copy = enumerator<CopyKind>(row, 7);
      work->source = enumerator<MemoryKind>(row, 8);
      work->destination = enumerator<MemoryKind>(row, 9);
      work->from = {number(row, 10), number(row, 11)};
      work->to = {number(row, 12), number(row, 13)};
    }
  }

  void read_kernels(std::string_view table, WorkKind kind) {
    // clang-format off
    for (Rows row = activities(table, {"start", "end", "deviceId", "contextId", "streamId", "correlationId", "name",
                                       "gridX", "gridY", "gridZ", "blockX", "blockY", "blockZ", "registersPerThread",
                                       "staticSharedMemory", "dynamicSharedMemory", "gridId", "parentGridId",
                                       "parentBlockX", "parentBlockY", "parentBlockZ"});
         row.next();) {
      // clang-format on
      Work* work = add_work(row, kind);
      if (work == nullptr) continue;
      work->name = string(row, 6);
      work->shape = {number(row, 7),  number(row, 8),  number(row, 9),  number(row, 10), number(row, 11),
                     number(row, 12), number(row, 13), number(row, 14), number(row, 15)};
      work->grid = row.integer(16);
      work->parent_grid = row.integer(17);
      work->parent_block = {number(row, 18), number(row, 19), number(row, 20)};
    }
  }

  void read_work() {
    read_copies("MEMCPY", WorkKind::copy);
    read_copies("MEMSET", WorkKind::memset);
    read_copies("MEMCPY2", WorkKind::peer_copy);
    read_kernels("KERNEL", WorkKind::serial_kernel);
    read_kernels("CONCURRENT_KERNEL", WorkKind::kernel);
    read_kernels("CDP_KERNEL", WorkKind::child_kernel);
  }

  void read_calls_of(std::string_view table, Api api) {
    std::unordered_map<uint32_t, StringId> names;
    for (Rows row = database_.select(
             table, {"start", "end", "cbid", "threadId", "correlationId", "returnValue", "processId", "name"});
         row.next();) {
      if (!is_interval(row.integer(0), row.integer(1))) {
        ++profile_.rejected.others;
        continue;
      }
      const CallId id{api, number(row, 2)};
      const auto [name, added] = names.try_emplace(id.number);
      if (added) name->second = profile_.strings.intern(call_name(id));
      profile_.calls.push_back({row.integer(0), row.integer(1), id, row.is_null(7) ? name->second : string(row, 7),
                                number(row, 3), number(row, 4), number(row, 5)});
      if (profile_.pid == 0) profile_.pid = static_cast<int32_t>(row.integer(6));
    }
  }

  void read_calls() {
    read_calls_of("CUPTI_ACTIVITY_KIND_DRIVER", Api::driver);
    read_calls_of("CUPTI_ACTIVITY_KIND_RUNTIME", Api::runtime);
    read_calls_of(kNewerCallsTable, Api::runtime);
  }

  void read_markers() {
    for (Rows row = activities("MARKER", {"timestamp", "id", "objectId", "name", "domain", "flags"}); row.next();) {
      const auto kind = static_cast<MarkerKind>(number(row, 5) & 7U);
      if (!is_time(row.integer(0))) continue;
      if (kind != MarkerKind::mark && kind != MarkerKind::start && kind != MarkerKind::end) continue;
      profile_.markers.push_back(
          {row.integer(0), number(row, 1), object_id(row.blob(2))[1], string(row, 3), string(row, 4), kind});
    }
  }

  void read_paging() {
    constexpr int64_t kMigratedByUser = 1;  // In CUpti_ActivityUnifiedMemoryMigrationCause.
    for (Rows row = activities("UNIFIED_MEMORY_COUNTER",
                               {"start", "end", "value", "address", "srcId", "dstId", "counterKind", "flags"});
         row.next();) {
      const Nanos start = row.integer(0);
      const Nanos end = row.integer(1) != 0 ? row.integer(1) : start;
      const auto kind = enumerator<PagingKind>(row, 6);
      if (!is_interval(start, end) || start == row.integer(1)) {
        ++profile_.rejected.others;
      } else if (kind != PagingKind::unknown && kind <= PagingKind::peer) {
        profile_.paging.push_back({start, end, static_cast<uint64_t>(row.integer(2)),
                                   static_cast<uint64_t>(row.integer(3)), number(row, 4), number(row, 5), kind,
                                   row.integer(7) == kMigratedByUser});
      }
    }
  }

  void read_sensors() {
    for (Rows row = activities("ENVIRONMENT", {"timestamp", "deviceId", "environmentKind", "data"}); row.next();) {
      const auto kind = enumerator<SensorKind>(row, 2);
      if (!is_time(row.integer(0)) || kind == SensorKind::unknown || kind > SensorKind::fan) continue;
      profile_.sensors.push_back({row.integer(0), number(row, 1), kind, numbers_in<5>(row.blob(3))});
    }
  }

  void read_syncs() {
    for (Rows row = activities("CUDA_EVENT", {"correlationId", "contextId", "streamId", "eventId"}); row.next();) {
      profile_.syncs.push_back({0, 0, number(row, 0), number(row, 1), number(row, 2), number(row, 3)});
    }
    for (Rows row = activities("SYNCHRONIZATION",
                               {"start", "end", "correlationId", "contextId", "streamId", "cudaEventId", "type"});
         row.next();) {
      if (!is_interval(row.integer(0), row.integer(1))) continue;
      profile_.syncs.push_back({row.integer(0), row.integer(1), number(row, 2), number(row, 3), number(row, 4),
                                number(row, 5), enumerator<SyncKind>(row, 6)});
    }
  }

  void read_delays() {
    for (Rows row = activities("OVERHEAD", {"start", "end", "overheadKind", "objectKind", "objectId"}); row.next();) {
      if (!is_interval(row.integer(0), row.integer(1))) continue;
      const auto* const known = std::ranges::find(kOverheadKinds, number(row, 2));
      const ThreadId thread = enumerator<Object>(row, 3) == Object::thread ? object_id(row.blob(4))[1] : 0;
      profile_.delays.push_back(
          {row.integer(0),
           row.integer(1),
           {},
           thread,
           known != kOverheadKinds.end() ? static_cast<DelayKind>(known - kOverheadKinds.begin()) : DelayKind::tracer});
    }
  }

  void add_memory(const Rows& row, Nanos time, uint32_t correlation, bool release) {
    if (!is_time(time)) return;
    profile_.memory.push_back({time, static_cast<uint64_t>(row.integer(0)), static_cast<uint64_t>(row.integer(1)),
                               number(row, 2), correlation, enumerator<MemoryKind>(row, 3), release});
  }

  void read_memory() {
    constexpr int kRelease = 2;
    for (Rows row = activities("MEMORY2", {"address", "bytes", "deviceId", "memoryKind", "timestamp", "correlationId",
                                           "memoryOperationType"});
         row.next();) {
      add_memory(row, row.integer(4), number(row, 5), row.integer(6) == kRelease);
    }
    if (!profile_.memory.empty()) return;
    for (Rows row = activities("MEMORY", {"address", "bytes", "deviceId", "memoryKind", "start", "end"}); row.next();) {
      add_memory(row, row.integer(4), 0, false);
      add_memory(row, row.integer(5), 0, true);
    }
  }

  void note_unread() {
    constexpr std::pair<std::string_view, std::string_view> kUnread[] = {{"EVENT", "hardware events"},
                                                                         {"METRIC", "hardware metrics"},
                                                                         {"OPENACC_DATA", "OpenACC transfers"},
                                                                         {"OPENACC_LAUNCH", "OpenACC launches"},
                                                                         {"OPENMP", "OpenMP regions"}};
    for (const auto& [table, content] : kUnread) {
      if (activities(table, {"_id_"}).next()) {
        profile_.warnings.push_back(fmt::format("gpuwhy does not read the {} in this file.", content));
      }
    }
  }

  sqlite::Database& database_;
  Profile profile_;
  std::unordered_map<int64_t, StringId> strings_;
};

}  // namespace
}  // namespace nvprof

bool is_nvprof(Source& source) {
  sqlite::Database* database = source.database();
  return database != nullptr && database->has_table("StringTable") && database->has_table("Version");
}

nvprof::Profile read_nvprof_profile(Source& source) { return nvprof::Reader(source).read(); }

}  // namespace gpuwhy
