#include <fmt/core.h>

#include <unordered_map>
#include <unordered_set>

#include "base/text.hpp"
#include "model/launches.hpp"
#include "nvprof/import/calls.hpp"
#include "nvprof/import/profile.hpp"

namespace gpuwhy::nvprof {
namespace {

CopyKind copy_kind(const Operation& copy) {
  const bool from_array = copy.source == MemoryKind::array;
  const bool to_array = copy.destination == MemoryKind::array;
  switch (copy.direction) {
    case Direction::to_device: return to_array ? CopyKind::h_to_a : CopyKind::h_to_d;
    case Direction::to_host: return from_array ? CopyKind::a_to_h : CopyKind::d_to_h;
    case Direction::on_device:
      if (from_array) return to_array ? CopyKind::a_to_a : CopyKind::a_to_d;
      return to_array ? CopyKind::d_to_a : CopyKind::d_to_d;
    case Direction::on_host: return CopyKind::h_to_h;
    case Direction::peer: return CopyKind::peer;
    default: return CopyKind::unknown;
  }
}

WorkKind work_kind(const Operation& operation) {
  if (operation.kind == OperationKind::memset) return WorkKind::memset;
  if (operation.kind != OperationKind::copy) return WorkKind::kernel;
  return operation.peer != DeviceId::none ? WorkKind::peer_copy : WorkKind::copy;
}

std::optional<SyncKind> sync_kind(CallKind kind) {
  switch (kind) {
    case CallKind::event_record: return SyncKind::event_record;
    case CallKind::sync_event: return SyncKind::event;
    case CallKind::stream_wait: return SyncKind::stream_wait;
    case CallKind::sync_stream: return SyncKind::stream;
    case CallKind::sync_device: return SyncKind::context;
    default: return std::nullopt;
  }
}

class Converter {
 public:
  Converter(const Recording& recording, ProcessId process) : recording_(recording), process_(process) {
    if (!recording.anchors.empty()) epoch_ = recording.anchors.front().wall_clock - recording.anchors.front().time;
  }

  Profile convert(bool with_sensors) && {
    profile_.pid = recording_.processes[process_].pid;
    profile_.command = string(recording_.processes[process_].command);
    add_streams();
    add_work();
    add_calls();
    add_syncs();
    add_markers();
    add_memory();
    add_paging();
    if (with_sensors) add_sensors();
    for (Delay delay : recording_.delays) {
      delay.start += epoch_;
      delay.end += epoch_;
      if (delay.process == process_) profile_.delays.push_back(delay);
    }
    add_warnings();
    return std::move(profile_);
  }

 private:
  StringId string(StringId id) {
    const auto [entry, added] = strings_.try_emplace(id);
    if (added) entry->second = profile_.strings.intern(recording_.text(id));
    return entry->second;
  }

  /// The number that the process itself knows the device by, which CUDA_VISIBLE_DEVICES decides.
  uint32_t find_ordinal(DeviceId id) const {
    constexpr std::string_view kKey = "cuda.device.";
    const Device& device = recording_.devices[id];
    for (const Fact& fact : recording_.facts) {
      const std::string_view key = recording_.text(fact.key);
      if (fact.process != process_ || !key.starts_with(kKey) || fact.value == StringId::none) continue;
      if (fact.value != device.pci_bus && fact.value != device.uuid) continue;
      if (const auto number = parse_integer<uint32_t>(key.substr(kKey.size()))) return *number;
    }
    return device.index >= 0 ? static_cast<uint32_t>(device.index) : static_cast<uint32_t>(id) - 1;
  }

  uint32_t ordinal(DeviceId id) {
    if (id == DeviceId::none) return 0;
    const auto [entry, added] = ordinals_.try_emplace(id);
    if (!added) return entry->second;
    entry->second = find_ordinal(id);
    Device& device = profile_.devices[entry->second] = recording_.devices[id];
    device.name = string(device.name);
    device.uuid = string(device.uuid);
    device.host = device.pci_bus = {};
    return entry->second;
  }

  Place first_context_on(uint32_t device) const {
    for (const auto& [context, its_device] : profile_.device_of_context) {
      if (its_device == device) return {device, context};
    }
    return {device, 0};
  }

  void add_streams() {
    for (const Stream& stream : recording_.streams.rows()) {
      if (stream.process != process_ || stream.device == DeviceId::none) continue;
      profile_.device_of_context[stream.context] = ordinal(stream.device);
      profile_.streams[{stream.context, stream.number}] = stream.kind;
    }
  }

  void add_work() {
    for (const Operation& operation : recording_.operations) {
      if (operation.process != process_) continue;
      const Stream& stream = recording_.streams[operation.stream];
      Work work{.start = operation.start + epoch_,
                .end = operation.end + epoch_,
                .place = {ordinal(operation.device), stream.context},
                .stream = stream.number,
                .correlation = static_cast<uint32_t>(operation.correlation),
                .kind = work_kind(operation),
                .copy = copy_kind(operation),
                .source = operation.source,
                .destination = operation.destination,
                .bytes = operation.bytes,
                .name = string(operation.name),
                .shape = recording_.shapes[operation.shape]};
      if (work.kind == WorkKind::peer_copy) {
        work.from = work.place;
        work.to = first_context_on(ordinal(operation.peer));
      }
      profile_.work.push_back(work);
    }
    std::ranges::stable_sort(profile_.work, {}, &Work::kind);
  }

  void add_calls() {
    std::unordered_map<StringId, std::optional<CallId>> ids;
    std::unordered_set<uint64_t> correlations;
    for (const Call& call : recording_.calls) {
      if (call.process != process_) continue;
      const auto [id, added] = ids.try_emplace(call.name);
      if (added) id->second = call_id(recording_.text(call.name));
      if (!id->second) continue;
      // A driver call can share the id of the runtime call that made it. nvprof's tables would count its work twice.
      if (call.correlation != 0 && !correlations.insert(call.correlation).second) continue;
      profile_.calls.push_back({call.start + epoch_, call.end + epoch_, *id->second, string(call.name), call.thread,
                                static_cast<uint32_t>(call.correlation), call.result});
    }
    std::ranges::stable_sort(profile_.calls, {}, [](const ApiCall& call) { return call.id.api; });
  }

  void add_syncs() {
    const CallIndex calls(recording_);
    for (const CallTarget& target : recording_.call_targets) {
      const Index index = target.process == process_ ? calls.find(process_, target.correlation) : kNoIndex;
      if (index == kNoIndex) continue;
      const Call& call = recording_.calls[index];
      const auto kind = sync_kind(call.kind);
      if (!kind) continue;
      const Stream& stream = recording_.streams[target.stream];
      const bool has_stream = target.stream != StreamId::none;
      profile_.syncs.push_back({call.start + epoch_, call.end + epoch_, static_cast<uint32_t>(call.correlation),
                                has_stream ? stream.context : kAbsent, has_stream ? stream.number : kAbsent,
                                target.event - 1, *kind});
    }
  }

  void add_markers() {
    uint32_t id = 0;
    for (const Range& range : recording_.ranges) {
      if (range.process != process_) continue;
      const MarkerKind kind = range.kind == RangeKind::mark ? MarkerKind::mark : MarkerKind::start;
      const StringId domain = string(range.domain);
      profile_.markers.push_back({range.start + epoch_, ++id, range.thread, string(range.name), domain, kind});
      if (kind == MarkerKind::start) {
        profile_.markers.push_back({range.end + epoch_, id, range.thread, {}, domain, MarkerKind::end});
      }
    }
    std::ranges::stable_sort(profile_.markers, {}, &Marker::time);
  }

  void add_memory() {
    for (const Allocation& allocation : recording_.allocations) {
      if (allocation.process != process_) continue;
      profile_.memory.push_back({allocation.time + epoch_, allocation.address, allocation.bytes,
                                 ordinal(allocation.device), static_cast<uint32_t>(allocation.correlation),
                                 allocation.memory, allocation.release});
    }
  }

  /// A recording does not tell where a move between GPUs came from.
  void add_paging() {
    for (const Migration& move : recording_.migrations) {
      const bool to_host = move.kind == MigrationKind::to_host;
      if (move.process != process_ || !move.bytes || (!to_host && move.kind != MigrationKind::to_device)) continue;
      profile_.paging.push_back({.start = move.start + epoch_,
                                 .end = move.end + epoch_,
                                 .value = static_cast<uint64_t>(*move.bytes),
                                 .from = ordinal(move.device),
                                 .to = ordinal(move.device),
                                 .kind = to_host ? PagingKind::to_host : PagingKind::to_device});
    }
  }

  void add_sensors() {
    constexpr double kMilli = 1000;
    const auto whole = [](double value) { return std::isnan(value) ? 0U : static_cast<uint32_t>(std::llround(value)); };
    for (const Sample& sample : recording_.samples) {
      const auto device = ordinals_.find(sample.device);
      if (device == ordinals_.end()) continue;
      const auto add = [&](SensorKind kind, std::array<uint32_t, 5> values) {
        profile_.sensors.push_back({sample.time + epoch_, device->second, kind, values});
      };
      if (sample.sm_clock_mhz && sample.memory_clock_mhz) {
        add(SensorKind::clocks,
            {whole(*sample.sm_clock_mhz), whole(*sample.memory_clock_mhz), whole(*sample.pcie_generation),
             whole(*sample.pcie_width), whole(*sample.clock_reasons)});
      }
      if (sample.temperature_c) add(SensorKind::temperature, {whole(*sample.temperature_c)});
      if (sample.power_w)
        add(SensorKind::power, {whole(*sample.power_w * kMilli), whole(*sample.power_limit_w * kMilli)});
    }
  }

  void add_warnings() {
    if (std::ranges::count(profile_.memory, MemoryKind::managed, &MemoryEvent::memory) > 0) {
      profile_.warnings.emplace_back(
          recording_.fact("cupti.migrations", process_) == "traced"
              ? "Of unified memory, only migrations between the host and a GPU are shown, and no page faults."
              : "Page faults and migrations of unified memory are not traced. Their time counts as the kernels'.");
    }
    const auto concerns = [&](const auto& row) { return row.process == process_ || row.process == ProcessId::none; };
    std::map<std::string, Reading> losses;
    for (const Loss& loss : recording_.losses) {
      if (!concerns(loss)) continue;
      Reading& total = losses.try_emplace(recording_.text(loss.name), 0.0).first->second;
      total = *total + *loss.count;
    }
    for (const auto& [name, count] : losses) {
      profile_.warnings.push_back(
          fmt::format("The result is incomplete: {}{}.", name, count ? fmt::format(" = {:.0f}", *count) : ""));
    }
    // Notices also tell of samples and stacks, which nvprof has no use for.
    if (losses.empty() && recording_.processes[process_].tracer_worked) return;
    for (const Notice& notice : recording_.notices) {
      if (notice.process == process_) profile_.warnings.push_back(recording_.text(notice.text));
    }
  }

  const Recording& recording_;
  ProcessId process_;
  Nanos epoch_ = 0;
  Profile profile_;
  std::unordered_map<StringId, StringId> strings_;
  std::map<DeviceId, uint32_t> ordinals_;
};

}  // namespace

Profile to_profile(const Recording& recording, ProcessId process, bool with_sensors) {
  return Converter(recording, process).convert(with_sensors);
}

}  // namespace gpuwhy::nvprof
