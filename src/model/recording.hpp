#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "model/dictionary.hpp"
#include "model/entities.hpp"
#include "model/events.hpp"
#include "model/facts.hpp"

namespace gpuwhy {

/// A recording in memory, from gpuwhy's own file or another tool's.
struct Recording {
  StringPool strings;
  Dictionary<DeviceId, Device> devices;
  Dictionary<ProcessId, Process> processes;
  Dictionary<StreamId, Stream> streams;
  Dictionary<ShapeId, Shape> shapes;
  Dictionary<FrameId, Frame> frames;
  Dictionary<StackId, Stack> stacks;
  Dictionary<TracedId, Traced> traced;
  Dictionary<OperatorId, Operator> operators;

  std::vector<Operation> operations;
  std::vector<Call> calls;
  std::vector<CallTarget> call_targets;
  std::vector<Allocation> allocations;
  std::vector<Range> ranges;
  std::vector<Delay> delays;
  std::vector<Sample> samples;
  std::vector<ProcessSample> process_samples;
  std::vector<HostSample> host_samples;
  std::vector<Usage> usage;
  std::vector<ClockAnchor> anchors;
  std::vector<NvLinkSample> nvlink_samples;
  std::vector<DeviceEvent> device_events;
  std::vector<Placement> placements;
  std::vector<Migration> migrations;
  std::vector<TensorSample> tensor_samples;
  std::vector<MemoryFailure> memory_failures;
  std::vector<Fact> facts;
  std::vector<Notice> notices;
  std::vector<Loss> losses;
  std::vector<NvLink> nvlinks;
  std::vector<GraphTiming> graph_timings;
  std::vector<Label> labels;
  std::vector<Holding> holdings;
  std::vector<TensorEvent> tensor_events;

  /// Set by `select`: the parts that are left. Allocations outside them stay, since they decide what is held inside.
  std::vector<Interval> selection;

  const std::string& text(StringId id) const { return strings[id]; }

  /// Puts every table of events in order of time. Analysis and output expect it.
  void sort();

  /// From the first event to the last, or the selected part of that.
  Interval extent() const;

  /// The time of the first event, whatever is selected: what times are shown relative to.
  Nanos origin() const;

  /// The latest value under `key`, for `process` or else for the whole recording.
  std::optional<std::string_view> fact(std::string_view key, ProcessId process = {}) const;
  std::optional<std::string_view> fact(FactKey key, ProcessId process = {}) const {
    return fact(name_of(key), process);
  }

  Ending ending() const;
  bool has_lost(LossKind kind) const;

  void add_fact(std::string_view key, std::string_view value, ProcessId process = {}, Nanos time = 0);
  void add_fact(FactKey key, std::string_view value, ProcessId process = {}, Nanos time = 0) {
    add_fact(name_of(key), value, process, time);
  }
  void add_notice(std::string_view sentence, ProcessId process = {}, Nanos time = 0);
  void add_loss(std::string_view name, Reading count, ProcessId process = {}, Nanos time = 0);
  void add_loss(LossKind kind, Reading count, ProcessId process = {}, Nanos time = 0) {
    add_loss(name_of(kind), count, process, time);
  }
};

/// When an event begins and ends. The two are equal for an event with one time.
template <class Row>
Interval when(const Row& row) {
  if constexpr (requires { row.time; }) {
    return {row.time, row.time};
  } else {
    return {row.start, row.end};
  }
}

}  // namespace gpuwhy
