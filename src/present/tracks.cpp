// Names the rows of the layout as docs/export-and-diff.md does, and adds the diagnosis and the counters.
#include "present/tracks.hpp"

#include <fmt/core.h>

#include "analyze/account/ledger.hpp"
#include "analyze/structure/stacks.hpp"
#include "base/text.hpp"
#include "frameworks/kernel_names.hpp"
#include "model/by_device.hpp"
#include "model/names.hpp"
#include "present/layout.hpp"
#include "present/wording.hpp"

namespace gpuwhy {
namespace {

/// Viewers drop or garble slices that overlap without nesting, so each lane of a row is a track.
struct Row {
  uint32_t group = 0;
  std::string name;
  Lanes lanes{};
  std::vector<Track> tracks;
};

class Tracks {
 public:
  Tracks(const Recording& recording, const std::vector<Phase>& phases, TrackWriter& writer);

  void add_phases();
  void add_device(const DeviceReport& report);
  void add_process(ProcessId process);

 private:
  Track declare(uint32_t group, std::string name, bool counter = false);
  Nanos since_origin(Nanos time) const { return std::max<Nanos>(time - origin_, 0); }
  void put(Row& row, Interval time, const Slice& slice);
  void add_diagnosis(uint32_t group, const TraceSummary& trace);
  void add_streams(uint32_t group, DeviceId device);
  void add_counters(uint32_t group, DeviceId device);
  void add_memory(uint32_t group, ProcessId process);
  Slice slice_of(const Operation& operation) const;
  Slice slice_of(const Call& call) const;
  Slice slice_of(const Range& range) const;
  static Slice slice_of(const Delay&) { return {}; }  // Delays are not exported.
  std::string text(StringId id) const { return valid_utf8(demangle(recording_.text(id))); }

  const Recording& recording_;
  const std::vector<Phase>& phases_;
  TrackWriter& writer_;
  Nanos origin_;
  ByDevice<Sample> samples_;
  Layout layout_;
  std::vector<Slice> slices_;                ///< By item.
  std::vector<const Span*> first_launched_;  ///< By call. Its arrow, whose id is its position plus one, ends there.
  uint32_t tracks_ = 0;
};

Tracks::Tracks(const Recording& recording, const std::vector<Phase>& phases, TrackWriter& writer)
    : recording_(recording),
      phases_(phases),
      writer_(writer),
      origin_(recording.origin()),
      samples_(recording.samples),
      layout_(recording),
      first_launched_(recording.calls.size()) {
  for (const auto& item : layout_.items)
    slices_.push_back(std::visit([&](const auto* event) { return slice_of(*event); }, item));
  for (const auto& [device, rows] : layout_.streams) {
    for (const auto& [key, row] : rows) {
      for (const Span& span : row.spans) {
        if (span.call == kNoIndex) continue;
        const Span*& first = first_launched_[span.call];
        if (first == nullptr || span.start < first->start) first = &span;
      }
    }
  }
}

Track Tracks::declare(uint32_t group, std::string name, bool counter) {
  Track track{++tracks_, group, std::move(name), counter};
  writer_.declare(track);
  return track;
}

void Tracks::put(Row& row, Interval time, const Slice& slice) {
  time = {since_origin(time.start), since_origin(time.end)};
  const size_t lane = row.lanes.place(time);
  if (lane == row.tracks.size())
    row.tracks.push_back(declare(row.group, lane == 0 ? row.name : fmt::format("{} ({})", row.name, lane + 1)));
  writer_.slice(row.tracks[lane], time, slice);
}

void Tracks::add_phases() {
  if (phases_.empty()) return;
  Row row{declare(0, "job").id, "phases"};
  for (const Span& span : phase_spans(recording_, phases_)) {
    const Phase& phase = phases_[span.item];
    Slice slice{"phase", valid_utf8(phase.name), {{"kind", std::string(name_of(phase.kind))}}};
    if (!phase.where.label.empty()) slice.arguments.push_back({"where", valid_utf8(phase.where.label)});
    put(row, when(span), slice);
  }
}

void Tracks::add_diagnosis(uint32_t group, const TraceSummary& trace) {
  if (trace.steps) {
    Row steps{group, "steps"};
    int64_t number = 0;
    for (const Interval step : step_times(trace, phases_)) put(steps, step, {"step", "step", {{"number", ++number}}});
  }
  const StackReader stacks(recording_);
  Row idle{group, "idle"};
  for (const IdlePiece& piece : trace.idle) {
    Slice slice{"idle", std::string(name_of(piece.cause))};
    if (const FrameId where = stacks.where(piece.stack); where != FrameId::none)
      slice.arguments.push_back({"where", valid_utf8(describe(recording_, where))});
    put(idle, when(piece), slice);
  }
  Row holes{group, "not traced"};
  if (trace.traced.empty()) return;
  for (const Interval hole : IntervalSet({recording_.extent()}).subtract(trace.traced))
    put(holes, hole, {"hole", "not traced"});
}

Slice Tracks::slice_of(const Operation& operation) const {
  Slice slice;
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
    slice.category = operation.kind == OperationKind::graph ? "gpu.graph" : "gpu.kernel";
    slice.name = valid_utf8(short_kernel_name(recording_.text(operation.name)));
  }
  if (operation.bytes) arguments.push_back({"bytes", static_cast<int64_t>(std::llround(*operation.bytes))});
  if (operation.shape != ShapeId::none) {
    const Shape& shape = recording_.shapes[operation.shape];
    arguments.push_back({"grid", fmt::format("{}x{}x{}", shape.grid_x, shape.grid_y, shape.grid_z)});
    arguments.push_back({"block", fmt::format("{}x{}x{}", shape.block_x, shape.block_y, shape.block_z)});
    arguments.push_back({"registers", int64_t{shape.registers}});
    arguments.push_back({"shared_bytes", int64_t{shape.static_shared_bytes} + shape.dynamic_shared_bytes});
  }
  if (std::string whole = text(operation.name); !whole.empty() && whole != slice.name)
    arguments.push_back({"full_name", std::move(whole)});
  return slice;
}

Slice Tracks::slice_of(const Call& call) const {
  Slice slice{"cuda", text(call.name)};
  if (call.result != 0) slice.arguments.push_back({"result", int64_t{call.result}});
  return slice;
}

Slice Tracks::slice_of(const Range& range) const {
  Slice slice{range.kind == RangeKind::framework_operator ? "operator" : "range", text(range.name)};
  if (range.domain != StringId::none) slice.arguments.push_back({"domain", text(range.domain)});
  return slice;
}

void Tracks::add_streams(uint32_t group, DeviceId device) {
  std::vector<const Layout::StreamRow*> streams;
  for (const auto& [key, row] : layout_.streams[device]) streams.push_back(&row);
  std::ranges::stable_sort(streams, {}, &Layout::StreamRow::place);
  for (const Layout::StreamRow* stream : streams) {
    Row row{group, fmt::format("stream {}", stream->number)};
    if (streams.front()->process != streams.back()->process)
      row.name += fmt::format(" of process {}", recording_.processes[stream->process].pid);
    for (const Span& span : stream->spans) {
      Slice& slice = slices_[span.item];
      slice.launched_by = span.call != kNoIndex && first_launched_[span.call] == &span ? span.call + 1 : 0;
      put(row, when(span), slice);
    }
  }
}

void Tracks::add_counters(uint32_t group, DeviceId device) {
  for (const Metric& metric : gpu_metrics()) {
    std::optional<Track> track;
    for (const Sample* sample : samples_[device]) {
      if (!std::isfinite(*(sample->*metric.column))) continue;
      if (!track) track = declare(group, metric.name, true);
      writer_.value(*track, since_origin(sample->time), *(sample->*metric.column));
    }
  }
}

void Tracks::add_device(const DeviceReport& report) {
  const Device& device = recording_.devices[report.device];
  const std::string name = fmt::format("{} {}", device_name(recording_, report.device), text(device.name));
  const uint32_t group = declare(0, std::string(trim(name))).id;
  if (report.trace) add_diagnosis(group, *report.trace);
  add_streams(group, report.device);
  add_counters(group, report.device);
}

void Tracks::add_memory(uint32_t group, ProcessId process) {
  std::map<DeviceId, Track> tracks;
  Ledger ledger;
  for (const Allocation& row : recording_.allocations) {
    if (row.process != process || !Ledger::counts(row)) continue;
    ledger.apply(row);
    const auto [track, added] = tracks.try_emplace(row.device);
    if (added) track->second = declare(group, "allocated_bytes on " + device_name(recording_, row.device), true);
    writer_.value(track->second, since_origin(row.time), static_cast<double>(ledger.held(row.device)));
  }
}

void Tracks::add_process(ProcessId id) {
  const Process& process = recording_.processes[id];
  auto& threads = layout_.threads[id];
  std::erase_if(threads,
                [](const auto& thread) { return thread.second.ranges.empty() && thread.second.calls.empty(); });
  if (threads.empty() && !process.opened_gpu) return;

  constexpr size_t kLongestCommand = 60;
  std::string name = process.rank >= 0 ? fmt::format("rank {}, process {}", process.rank, process.pid)
                                       : fmt::format("process {}", process.pid);
  if (process.command != StringId::none) name += " " + shorten(text(process.command), kLongestCommand);
  const uint32_t group = declare(0, name).id;
  for (auto& [thread, rows] : threads) {
    std::vector<Span> spans = std::move(rows.ranges);
    std::ranges::copy_if(rows.calls, std::back_inserter(spans), [](const Span& span) { return span.call != kNoIndex; });
    sort_outer_first(spans);
    Row row{group, fmt::format("thread {}", thread), Lanes(true)};
    for (const Span& span : spans) {
      Slice& slice = slices_[span.item];
      slice.launches = span.call != kNoIndex && first_launched_[span.call] != nullptr ? span.call + 1 : 0;
      put(row, when(span), slice);
    }
  }
  add_memory(group, id);
}

}  // namespace

void write_tracks(const Recording& recording, const Diagnosis& diagnosis, TrackWriter& writer) {
  Tracks tracks(recording, diagnosis.phases, writer);
  tracks.add_phases();
  for (const DeviceReport* report : devices_in_use(diagnosis)) tracks.add_device(*report);
  for (const ProcessId process : recording.processes.ids()) tracks.add_process(process);
}

}  // namespace gpuwhy
