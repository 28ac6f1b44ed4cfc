#include "present/tracks.hpp"

#include <fmt/core.h>

#include <unordered_map>

#include "analyze/kernel_names.hpp"
#include "analyze/ledger.hpp"
#include "analyze/stacks.hpp"
#include "base/text.hpp"
#include "model/by_device.hpp"
#include "model/launches.hpp"
#include "model/names.hpp"
#include "model/schema.hpp"
#include "present/wording.hpp"

namespace gpuwhy {
namespace {

/// One row of the timeline. Viewers drop or garble slices that overlap without nesting, so those get further tracks.
struct Row {
  struct Lane {
    Track track;
    std::vector<Nanos> open;  ///< The ends of the slices around the present time.
  };
  uint32_t group = 0;
  std::string name;
  bool nests = false;
  std::vector<Lane> lanes;
};

class Tracks {
 public:
  Tracks(const Recording& recording, TrackWriter& writer);

  void add_device(const DeviceReport& report);
  void add_process(ProcessId process);

 private:
  Track declare(uint32_t group, std::string name, bool counter = false);
  void put(Row& row, Slice slice);
  void add_diagnosis(uint32_t group, const TraceSummary& trace);
  void add_streams(uint32_t group, DeviceId device);
  void add_counters(uint32_t group, DeviceId device);
  void add_memory(uint32_t group, ProcessId process);
  Slice slice_of(const Operation& operation);
  Slice slice_of(const Call& call);
  Slice slice_of(const Range& range);

  struct Names {
    std::string whole;
    std::string kernel;  ///< Made when first needed.
  };
  Names& names(StringId id);

  const Recording& recording_;
  TrackWriter& writer_;
  Nanos origin_;
  ByDevice<Sample> samples_;
  uint32_t tracks_ = 0;
  std::vector<uint32_t> arrow_of_call_;  ///< The position, plus one, of the first operation that it launched.
  std::vector<bool> has_arrow_;
  std::unordered_map<StringId, Names> names_;
};

Tracks::Tracks(const Recording& recording, TrackWriter& writer)
    : recording_(recording),
      writer_(writer),
      origin_(recording.origin()),
      samples_(recording.samples),
      arrow_of_call_(recording.calls.size()),
      has_arrow_(recording.operations.size()) {
  const CallIndex calls(recording);
  for (uint32_t i = 0; i < recording.operations.size(); ++i) {
    const Index call = calls.launch_of(recording.operations[i]);
    if (call == kNoIndex || arrow_of_call_[call] != 0) continue;
    arrow_of_call_[call] = i + 1;
    has_arrow_[i] = true;
  }
}

Tracks::Names& Tracks::names(StringId id) {
  const auto [entry, added] = names_.try_emplace(id);
  if (added) entry->second.whole = valid_utf8(demangle(recording_.text(id)));
  return entry->second;
}

Track Tracks::declare(uint32_t group, std::string name, bool counter) {
  Track track{++tracks_, group, std::move(name), counter};
  writer_.declare(track);
  return track;
}

void Tracks::put(Row& row, Slice slice) {
  slice.time = {std::max<Nanos>(slice.time.start - origin_, 0), std::max<Nanos>(slice.time.end - origin_, 0)};
  const auto fits = [&](Row::Lane& lane) {
    while (!lane.open.empty() && lane.open.back() <= slice.time.start) lane.open.pop_back();
    return lane.open.empty() || (row.nests && slice.time.end <= lane.open.back());
  };
  auto lane = std::ranges::find_if(row.lanes, fits);
  if (lane == row.lanes.end()) {
    const std::string name = row.lanes.empty() ? row.name : fmt::format("{} ({})", row.name, row.lanes.size() + 1);
    lane = row.lanes.insert(lane, {declare(row.group, name)});
  }
  lane->open.push_back(slice.time.end);
  writer_.slice(lane->track, slice);
}

void Tracks::add_diagnosis(uint32_t group, const TraceSummary& trace) {
  if (trace.steps) {
    Row steps{group, "steps"};
    for (size_t i = 0; i < trace.steps->count(); ++i) {
      put(steps, {{trace.steps->starts[i], trace.steps->starts[i + 1]},
                  "step",
                  "step",
                  {{"number", static_cast<int64_t>(i + 1)}}});
    }
  }
  const StackReader stacks(recording_);
  Row idle{group, "idle"};
  for (const IdlePiece& piece : trace.idle) {
    Slice slice{when(piece), "idle", name_of(piece.cause)};
    if (const FrameId where = stacks.where(piece.stack); where != FrameId::none)
      slice.arguments.push_back({"where", valid_utf8(describe(recording_, where))});
    put(idle, std::move(slice));
  }
  Row holes{group, "not traced"};
  if (trace.traced.empty()) return;
  for (const Interval hole : IntervalSet({recording_.extent()}).subtract(trace.traced))
    put(holes, {hole, "hole", "not traced"});
}

Slice Tracks::slice_of(const Operation& operation) {
  const auto position = static_cast<size_t>(&operation - recording_.operations.data());
  Slice slice{.time = when(operation), .launched_by = has_arrow_[position] ? position + 1 : 0};
  std::vector<Argument>& arguments = slice.arguments;
  if (operation.kind == OperationKind::copy) {
    slice.category = "gpu.copy";
    slice.name = operation.direction != Direction::unknown ? name_of(operation.direction) : "copy";
    arguments.push_back({"source", std::string(name_of(operation.source))});
    arguments.push_back({"destination", std::string(name_of(operation.destination))});
  } else if (operation.kind == OperationKind::memset) {
    slice.category = "gpu.memset";
    slice.name = "memset";
  } else {
    Names& known = names(operation.name);
    if (known.kernel.empty()) known.kernel = valid_utf8(short_kernel_name(recording_.text(operation.name)));
    slice.category = operation.kind == OperationKind::graph ? "gpu.graph" : "gpu.kernel";
    slice.name = known.kernel;
  }
  if (operation.bytes) arguments.push_back({"bytes", static_cast<int64_t>(std::llround(*operation.bytes))});
  if (operation.shape != ShapeId::none) {
    const Shape& shape = recording_.shapes[operation.shape];
    arguments.push_back({"grid", fmt::format("{}x{}x{}", shape.grid_x, shape.grid_y, shape.grid_z)});
    arguments.push_back({"block", fmt::format("{}x{}x{}", shape.block_x, shape.block_y, shape.block_z)});
    arguments.push_back({"registers", int64_t{shape.registers}});
    arguments.push_back({"shared_bytes", int64_t{shape.static_shared_bytes} + shape.dynamic_shared_bytes});
  }
  if (operation.name != StringId::none && names(operation.name).whole != slice.name)
    arguments.push_back({"full_name", names(operation.name).whole});
  return slice;
}

Slice Tracks::slice_of(const Call& call) {
  Slice slice{.time = when(call),
              .category = "cuda",
              .name = names(call.name).whole,
              .launches = arrow_of_call_[static_cast<size_t>(&call - recording_.calls.data())]};
  if (call.result != 0) slice.arguments.push_back({"result", int64_t{call.result}});
  return slice;
}

Slice Tracks::slice_of(const Range& range) {
  Slice slice{when(range), range.kind == RangeKind::framework_operator ? "operator" : "range", names(range.name).whole};
  if (range.domain != StringId::none) slice.arguments.push_back({"domain", names(range.domain).whole});
  return slice;
}

void Tracks::add_streams(uint32_t group, DeviceId device) {
  std::map<std::tuple<ProcessId, uint32_t, StreamId>, std::vector<const Operation*>> streams;
  for (const Operation& operation : recording_.operations) {
    if (operation.device == device)
      streams[{operation.process, recording_.streams[operation.stream].number, operation.stream}].push_back(&operation);
  }
  if (streams.empty()) return;
  const bool shared = std::get<ProcessId>(streams.begin()->first) != std::get<ProcessId>(streams.rbegin()->first);
  for (const auto& [key, operations] : streams) {
    Row row{group, fmt::format("stream {}", std::get<uint32_t>(key))};
    if (shared) row.name += fmt::format(" of process {}", recording_.processes[std::get<ProcessId>(key)].pid);
    for (const Operation* operation : operations) put(row, slice_of(*operation));
  }
}

void Tracks::add_counters(uint32_t group, DeviceId device) {
  Columns<Sample>::each([&](const char* name, auto member, Coding) {
    if constexpr (std::is_same_v<decltype(member), Reading Sample::*>) {
      std::optional<Track> track;
      for (const Sample* sample : samples_[device]) {
        if (!std::isfinite(*(sample->*member))) continue;
        if (!track) track = declare(group, name, true);
        writer_.value(*track, std::max<Nanos>(sample->time - origin_, 0), *(sample->*member));
      }
    }
  });
}

void Tracks::add_device(const DeviceReport& report) {
  const Device& device = recording_.devices[report.device];
  const std::string name = fmt::format("{} {}", device_name(recording_, report.device), names(device.name).whole);
  const uint32_t group = declare(0, std::string(trim(name))).id;
  if (report.trace) add_diagnosis(group, *report.trace);
  add_streams(group, report.device);
  add_counters(group, report.device);
}

void Tracks::add_memory(uint32_t group, ProcessId process) {
  std::map<DeviceId, Track> tracks;
  Ledger ledger(recording_, process);
  while (const Allocation* row = ledger.step(kForever)) {
    const auto [track, added] = tracks.try_emplace(row->device);
    if (added) track->second = declare(group, "allocated_bytes on " + device_name(recording_, row->device), true);
    writer_.value(track->second, std::max<Nanos>(row->time - origin_, 0),
                  static_cast<double>(ledger.held(row->device)));
  }
}

void Tracks::add_process(ProcessId id) {
  struct Item {
    Interval time;
    const Range* range = nullptr;
    const Call* call = nullptr;
  };
  std::map<ThreadId, std::vector<Item>> threads;
  for (const Range& range : recording_.ranges) {
    if (range.process == id) threads[range.thread].push_back({when(range), &range});
  }
  for (const Call& call : recording_.calls) {
    if (call.process == id) threads[call.thread].push_back({when(call), nullptr, &call});
  }
  const Process& process = recording_.processes[id];
  if (threads.empty() && !process.opened_gpu) return;

  constexpr size_t kLongestCommand = 60;
  std::string name = process.rank >= 0 ? fmt::format("rank {}, process {}", process.rank, process.pid)
                                       : fmt::format("process {}", process.pid);
  if (process.command != StringId::none) name += " " + shorten(names(process.command).whole, kLongestCommand);
  const uint32_t group = declare(0, name).id;
  for (auto& [thread, items] : threads) {
    std::ranges::stable_sort(items, {}, [](const Item& item) { return std::pair(item.time.start, -item.time.end); });
    Row row{group, fmt::format("thread {}", thread), true};
    for (const Item& item : items) put(row, item.range != nullptr ? slice_of(*item.range) : slice_of(*item.call));
  }
  add_memory(group, id);
}

}  // namespace

void write_tracks(const Recording& recording, const Diagnosis& diagnosis, TrackWriter& writer) {
  Tracks tracks(recording, writer);
  for (const DeviceReport* report : devices_in_use(diagnosis)) tracks.add_device(*report);
  for (const ProcessId process : recording.processes.ids()) tracks.add_process(process);
}

}  // namespace gpuwhy
