#include <set>
#include <unordered_map>

#include "import/importers.hpp"
#include "import/traces.hpp"
#include "model/call_kinds.hpp"
#include "model/interner.hpp"
#include "model/labels.hpp"
#include "model/names.hpp"
#include "nvprof/import/nvprof.hpp"

namespace gpuwhy {
namespace nvprof {
namespace {

Direction direction_of(CopyKind kind) {
  switch (kind) {
    case CopyKind::h_to_d:
    case CopyKind::h_to_a: return Direction::to_device;
    case CopyKind::d_to_h:
    case CopyKind::a_to_h: return Direction::to_host;
    case CopyKind::a_to_a:
    case CopyKind::a_to_d:
    case CopyKind::d_to_a:
    case CopyKind::d_to_d: return Direction::on_device;
    case CopyKind::h_to_h: return Direction::on_host;
    case CopyKind::peer: return Direction::peer;
    default: return Direction::unknown;
  }
}

Nanos first_time(const Profile& profile) {
  Nanos first = INT64_MAX;
  const auto include = [&](const auto& rows) {
    for (const auto& row : rows) first = std::min(first, when(row).start);
  };
  include(profile.work);
  include(profile.calls);
  include(profile.markers);
  include(profile.delays);
  include(profile.memory);
  include(profile.paging);
  include(profile.sensors);
  return first != INT64_MAX ? first : 0;
}

class Converter {
 public:
  explicit Converter(const Profile& profile) : profile_(profile), epoch_(first_time(profile)) {
    recording_.strings = profile.strings;
    process_ = recording_.processes.add({.pid = profile.pid, .command = profile.command});
  }

  Recording convert() && {
    for (const auto& [key, kind] : profile_.streams) recording_.streams.edit(stream(key.first, key.second)).kind = kind;
    add_operations();
    add_migrations();
    add_samples();
    add_calls();
    add_ranges();
    for (const MemoryEvent& event : profile_.memory) {
      const bool on_host = event.memory == MemoryKind::pinned || event.memory == MemoryKind::pageable;
      recording_.allocations.push_back({event.time - epoch_,
                                        event.address,
                                        event.bytes,
                                        event.correlation,
                                        {},
                                        process_,
                                        on_host ? DeviceId::none : device(event.device),
                                        event.memory,
                                        event.release});
    }
    for (const Delay& delay : profile_.delays) {
      recording_.delays.push_back({delay.start - epoch_, delay.end - epoch_, process_, delay.thread, delay.kind});
    }
    describe();
    return std::move(recording_);
  }

 private:
  DeviceId device(uint32_t ordinal) {
    const auto [entry, added] = devices_.try_emplace(ordinal);
    if (added) {
      const auto known = profile_.devices.find(ordinal);
      Device row = known != profile_.devices.end() ? known->second : Device{};
      row.index = static_cast<int32_t>(ordinal);
      entry->second = recording_.devices.add(row);
    }
    return entry->second;
  }

  StreamId stream(uint32_t context, uint32_t number) {
    const auto found = profile_.device_of_context.find(context);
    return intern_.stream(process_, found != profile_.device_of_context.end() ? device(found->second) : DeviceId::none,
                          context, number);
  }

  void add_operations() {
    for (const Work& work : profile_.work) {
      const DeviceId on = device(work.place.device);
      Operation operation{.start = work.start - epoch_,
                          .end = work.end - epoch_,
                          // A kernel that another launched carries the id of its ancestor's launch.
                          .correlation = work.kind == WorkKind::child_kernel ? 0 : work.correlation,
                          .bytes = work.bytes,
                          .name = work.name,
                          .shape = work.is_kernel() ? intern_.shape(work.shape) : ShapeId::none,
                          .stream = intern_.stream(process_, on, work.place.context, work.stream),
                          .process = process_,
                          .device = on,
                          .direction = direction_of(work.copy),
                          .source = work.source,
                          .destination = work.destination};
      if (!work.is_kernel())
        operation.kind = work.kind == WorkKind::memset ? OperationKind::memset : OperationKind::copy;
      if (work.kind == WorkKind::peer_copy) {
        operation.peer = device(work.to.device == work.place.device ? work.from.device : work.to.device);
      }
      recording_.operations.push_back(operation);
    }
  }

  /// Of the GPUs that the program used. Each sensor has its own rows, and a sample gathers them until one repeats.
  void add_samples() {
    constexpr uint32_t kReasonsUnknown = 0xC000'0000;
    const auto positive = [](double value) { return value > 0 ? Reading(value) : Reading(); };
    std::set<uint32_t> used;
    for (const Work& work : profile_.work) used.insert(work.place.device);
    std::map<uint32_t, std::pair<size_t, std::set<SensorKind>>> latest;
    for (const auto& [time, ordinal, kind, values] : profile_.sensors) {
      if (kind == SensorKind::fan || !used.contains(ordinal)) continue;
      auto& [index, kinds] = latest[ordinal];
      if (kinds.empty() || kinds.contains(kind)) {
        kinds.clear();
        index = recording_.samples.size();
        recording_.samples.push_back({.time = time - epoch_, .device = device(ordinal)});
      }
      kinds.insert(kind);
      Sample& sample = recording_.samples[index];
      if (kind == SensorKind::temperature) {
        sample.temperature_c = positive(values[0]);
      } else if (kind == SensorKind::power) {
        sample.power_w = positive(values[0] / 1e3);
        sample.power_limit_w = positive(values[1] / 1e3);
      } else {
        sample.sm_clock_mhz = positive(values[0]);
        sample.memory_clock_mhz = positive(values[1]);
        sample.pcie_generation = positive(values[2]);
        sample.pcie_width = positive(values[3]);
        if ((values[4] & kReasonsUnknown) == 0) sample.clock_reasons = values[4];
      }
    }
  }

  void add_calls() {
    std::unordered_map<StringId, CallKind> kinds;
    std::unordered_map<uint32_t, Nanos> recorded_at;
    for (const ApiCall& call : profile_.calls) {
      const auto [kind, added] = kinds.try_emplace(call.name);
      if (added) kind->second = classify_call(profile_.text(call.name));
      recording_.calls.push_back({call.start - epoch_, call.end - epoch_, call.correlation, call.name, process_,
                                  call.thread, call.result, kind->second});
      if (kind->second == CallKind::event_record) recorded_at[call.correlation] = call.start;
    }
    for (const Sync& sync : profile_.syncs) {
      const Nanos time = sync.kind == SyncKind::event_record ? recorded_at[sync.correlation] : sync.start;
      if (time < epoch_) continue;
      const bool has_stream = sync.context != kAbsent && sync.stream != kAbsent;
      recording_.call_targets.push_back({time - epoch_, sync.correlation, process_,
                                         has_stream ? stream(sync.context, sync.stream) : StreamId::none,
                                         sync.event + 1});
    }
  }

  void add_ranges() {
    for (const Range& range : match_ranges(profile_).ranges) {
      recording_.ranges.push_back({range.start - epoch_, range.end - epoch_, range.name, range.domain, process_,
                                   range.thread, range_kind_in(profile_.text(range.domain))});
    }
    for (const Marker& mark : profile_.markers) {
      if (mark.kind != MarkerKind::mark) continue;
      recording_.ranges.push_back(
          {mark.time - epoch_, mark.time - epoch_, mark.name, mark.domain, process_, mark.thread, RangeKind::mark});
    }
  }

  void add_migrations() {
    for (const Paging& event : profile_.paging) {
      const auto add = [&](MigrationKind kind, DeviceId on, Reading bytes, Reading faults) {
        recording_.migrations.push_back(
            {event.start - epoch_, event.end - epoch_, process_, on, kind, bytes, faults, bytes && event.prefetch});
      };
      const auto value = static_cast<double>(event.value);
      switch (event.kind) {
        case PagingKind::to_device: add(MigrationKind::to_device, device(event.to), value, {}); break;
        case PagingKind::to_host: add(MigrationKind::to_host, device(event.from), value, {}); break;
        case PagingKind::peer: add(MigrationKind::peer, device(event.to), value, {}); break;
        case PagingKind::gpu_fault: add(MigrationKind::gpu_fault, device(event.from), {}, value); break;
        case PagingKind::cpu_fault: add(MigrationKind::cpu_fault, {}, {}, 1.0); break;
        default: break;
      }
    }
  }

  void describe() {
    recording_.add_fact(FactKey::source, "nvprof");
    mark_traced_throughout(recording_, epoch_);
    if (profile_.work.empty()) {
      recording_.add_notice("This nvprof database holds no GPU work.");
    } else {
      recording_.add_notice(std::string("This nvprof database gives no source lines") +
                            (profile_.sensors.empty() ? ", clocks or power. " : ". ") +
                            (profile_.calls.empty() ? "It has no API calls either, so nothing tells why the GPU waited."
                                                    : "Only NVTX ranges and calls tell what the host did."));
    }
    const Rejected& rejected = profile_.rejected;
    const size_t untimed = std::max(rejected.for_buffer_space, rejected.for_semaphores) + rejected.others;
    if (untimed > 0) recording_.add_loss(LossKind::untimed_operations, static_cast<double>(untimed), process_);
  }

  const Profile& profile_;
  Nanos epoch_;
  Recording recording_;
  Interner intern_{recording_};
  ProcessId process_;
  std::map<uint32_t, DeviceId> devices_;
};

}  // namespace
}  // namespace nvprof

const Importer kNvprofImporter{
    .kind = "a database",
    .tool = "nvprof",
    .extension = ".nvvp",
    .database = "nvprof's",
    .recognises = is_nvprof,
    .read = [](Source& source) -> Opened { return nvprof::Converter(read_nvprof_profile(source)).convert(); }};

}  // namespace gpuwhy
