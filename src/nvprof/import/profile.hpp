// One process as nvprof sees it. This holds what nvprof's tables show and a recording has no place for, such as
// CUPTI's own numbers, the names of streams and unmatched markers.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/recording.hpp"

namespace gpuwhy::nvprof {

/// CUPTI's number for "no context, stream or event".
constexpr uint32_t kAbsent = UINT32_MAX;

/// The tables that hold GPU work, in the order that nvprof reads them, which decides its ties.
enum class WorkKind : uint8_t { copy, memset, peer_copy, serial_kernel, kernel, child_kernel };

/// Numbered as CUpti_ActivityMemcpyKind.
enum class CopyKind : uint8_t { unknown, h_to_d, d_to_h, h_to_a, a_to_h, a_to_a, a_to_d, d_to_a, d_to_d, h_to_h, peer };

struct Place {
  uint32_t device = 0;  ///< CUDA's ordinal.
  uint32_t context = 0;
};

struct Work {
  Nanos start = 0;
  Nanos end = 0;
  Place place;
  uint32_t stream = 0;
  uint32_t correlation = 0;
  WorkKind kind{};

  CopyKind copy{};
  MemoryKind source{};
  MemoryKind destination{};  ///< Also the memory of a memset.
  Reading bytes;
  Place from, to;  ///< Of a peer copy.

  StringId name{};
  Shape shape;
  int64_t grid = 0;
  int64_t parent_grid = 0;  ///< Of a kernel that another kernel launched.
  std::array<uint32_t, 3> parent_block{};

  bool is_kernel() const { return kind >= WorkKind::serial_kernel; }
};

enum class Api : uint8_t { driver, runtime };

struct CallId {
  Api api{};
  uint32_t number = 0;  ///< CUPTI's. 0 for a call that is newer than nvprof.

  auto operator<=>(const CallId&) const = default;
};

struct ApiCall {
  Nanos start = 0;
  Nanos end = 0;
  CallId id;
  StringId name{};
  ThreadId thread = 0;
  uint32_t correlation = 0;
  uint32_t result = 0;
};

/// Numbered as CUpti_ActivityFlag.
enum class MarkerKind : uint8_t { mark = 1, start = 2, end = 4 };

/// An NVTX mark, or one end of a range. The two ends share an id, and only the first has a name.
struct Marker {
  Nanos time = 0;
  uint32_t id = 0;
  ThreadId thread = 0;
  StringId name{};
  StringId domain{};
  MarkerKind kind = MarkerKind::mark;
};

/// Numbered as CUpti_ActivityUnifiedMemoryCounterKind.
enum class PagingKind : uint8_t { unknown, to_device, to_host, cpu_fault, gpu_fault, thrash, throttle, map, peer };

/// An event of unified memory.
struct Paging {
  Nanos start = 0;
  Nanos end = 0;
  uint64_t value = 0;         ///< Bytes, a number of faults, or the faulting instruction's address.
  uint64_t address = 0;       ///< 0 is unknown.
  uint32_t from = 0, to = 0;  ///< Devices. For a thrash, `from` is a bit mask of them.
  PagingKind kind{};
  bool prefetch = false;  ///< Of a move: the program asked for it.
};

/// Numbered as CUpti_ActivityEnvironmentKind.
enum class SensorKind : uint8_t { unknown, clocks, temperature, power, fan };

/// A reading of "system profiling".
struct Sensor {
  Nanos time = 0;
  uint32_t device = 0;
  SensorKind kind{};
  /// Clocks: SM and memory MHz, PCIe generation and width, and NVML's reasons. Power: the draw and the limit in mW.
  std::array<uint32_t, 5> values{};
};

/// Numbered as CUpti_ActivitySynchronizationType, apart from the record of an event, which has a table of its own.
enum class SyncKind : uint8_t { event_record, event, stream_wait, stream, context };

struct Sync {
  Nanos start = 0;
  Nanos end = 0;
  uint32_t correlation = 0;
  uint32_t context = kAbsent;
  uint32_t stream = kAbsent;
  uint32_t event = kAbsent;
  SyncKind kind{};
};

struct MemoryEvent {
  Nanos time = 0;
  uint64_t address = 0;
  uint64_t bytes = 0;
  uint32_t device = 0;
  uint32_t correlation = 0;
  MemoryKind memory{};
  bool release = false;
};

using StreamKey = std::pair<uint32_t, uint32_t>;  ///< The context, and the stream's number.

/// Records that have no usable times, and are left out.
struct Rejected {
  size_t for_buffer_space = 0;
  size_t for_semaphores = 0;
  size_t others = 0;
};

/// Times count from the Unix epoch. Each table is in the order of nvprof's database, which is not that of time.
struct Profile {
  StringPool strings;
  int32_t pid = 0;
  StringId command{};
  std::map<uint32_t, Device> devices;
  std::map<uint32_t, uint32_t> device_of_context;
  std::map<StreamKey, StreamKind> streams;

  // As given through NVTX.
  std::map<ThreadId, StringId> thread_names;
  std::map<uint32_t, StringId> context_names;
  std::map<StreamKey, StringId> stream_names;

  std::vector<Work> work;
  std::vector<ApiCall> calls;
  std::vector<Marker> markers;
  std::vector<Paging> paging;
  std::vector<Sensor> sensors;
  std::vector<Sync> syncs;
  std::vector<Delay> delays;
  std::vector<MemoryEvent> memory;

  Rejected rejected;
  std::vector<std::string> warnings;  ///< Sentences on what is missing.

  const std::string& text(StringId id) const { return strings[id]; }
};

/// CUPTI's CUpti_ActivityOverheadKind for each `DelayKind`, in its order.
constexpr std::array<uint32_t, 4> kOverheadKinds = {1, 5U << 16U, 6U << 16U, 2U << 16U};

/// CUPTI's CUpti_ActivityStreamFlag is numbered as `StreamKind` is.
static_assert(static_cast<int>(StreamKind::legacy_default) == 3);

struct MatchedRanges {
  std::vector<Range> ranges;  ///< Each belongs to the thread that started it.
  size_t unmatched = 0;
};

MatchedRanges match_ranges(const Profile& profile);

/// Drops the work of all other devices.
void keep_devices(Profile& profile, const std::vector<uint32_t>& devices);

/// Drops what happened between cudaProfilerStop and cudaProfilerStart, with those calls themselves, and unless
/// `from_start` what came before the first start. Work goes with the call that launched it.
void keep_profiled(Profile& profile, bool from_start);

Profile to_profile(const Recording& recording, ProcessId process, bool with_sensors);

}  // namespace gpuwhy::nvprof
