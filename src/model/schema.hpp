// The tables of a recording and their columns, described once for the file format and for tables shown to users.
//
// A table's number and a column's position are what identify them in a file: only ever add to the end of a list.
#pragma once

#include "model/metrics.hpp"
#include "model/recording.hpp"

namespace gpuwhy {

/// How a column's values are best stored.
enum class Coding : uint8_t {
  plain,
  delta,        ///< Near the value in the row before.
  after_first,  ///< Near the value of the row's first column: an end, after its start.
};

/// Calls `visit(number, name, table)` for each dictionary. `R` is `Recording`, const or not.
template <class R, class Visit>
void for_each_dictionary(R& recording, Visit&& visit) {
  visit(1, "strings", recording.strings);
  visit(2, "devices", recording.devices);
  visit(3, "processes", recording.processes);
  visit(4, "streams", recording.streams);
  visit(5, "shapes", recording.shapes);
  visit(6, "frames", recording.frames);
  visit(7, "stacks", recording.stacks);
  visit(8, "traced", recording.traced);
  visit(9, "operators", recording.operators);
}

/// Calls `visit(number, name, rows)` for each table of timed events.
template <class R, class Visit>
void for_each_event_table(R& recording, Visit&& visit) {
  visit(32, "operations", recording.operations);
  visit(33, "calls", recording.calls);
  visit(34, "call_targets", recording.call_targets);
  visit(35, "allocations", recording.allocations);
  visit(36, "ranges", recording.ranges);
  visit(37, "delays", recording.delays);
  visit(38, "samples", recording.samples);
  visit(39, "process_samples", recording.process_samples);
  visit(40, "host_samples", recording.host_samples);
  visit(41, "usage", recording.usage);
  visit(42, "anchors", recording.anchors);
  visit(43, "nvlink_samples", recording.nvlink_samples);
  visit(44, "device_events", recording.device_events);
  visit(45, "placements", recording.placements);
  visit(46, "migrations", recording.migrations);
  visit(47, "tensor_samples", recording.tensor_samples);
  visit(48, "memory_failures", recording.memory_failures);
}

/// The same for the tables that describe the recording, whose rows hold whatever part of it is selected.
template <class R, class Visit>
void for_each_remark_table(R& recording, Visit&& visit) {
  visit(96, "facts", recording.facts);
  visit(97, "notices", recording.notices);
  visit(98, "losses", recording.losses);
  visit(99, "nvlinks", recording.nvlinks);
  visit(100, "graph_timings", recording.graph_timings);
  visit(101, "labels", recording.labels);
  visit(102, "holdings", recording.holdings);
  visit(103, "tensor_events", recording.tensor_events);
}

/// `Columns<Row>::each(visit)` calls `visit(name, pointer to member, coding)` for each column.
template <class Row>
struct Columns;

// clang-format off
#define GPUWHY_COLUMNS(Type) template <> struct Columns<Type> { using Row = Type; template <class Visit> static void each(Visit&& visit); }; \
  template <class Visit> void Columns<Type>::each(Visit&& visit)
#define PLAIN(member) visit(#member, &Row::member, Coding::plain)
#define DELTA(member) visit(#member, &Row::member, Coding::delta)
#define TIME() visit("time_ns", &Row::time, Coding::delta)
#define SPAN() visit("start_ns", &Row::start, Coding::delta); visit("end_ns", &Row::end, Coding::after_first)

GPUWHY_COLUMNS(Device) {
  PLAIN(index); PLAIN(name); PLAIN(uuid); PLAIN(host); PLAIN(pci_bus); PLAIN(compute_capability);
  PLAIN(multiprocessors); PLAIN(threads_per_multiprocessor); PLAIN(blocks_per_multiprocessor);
  PLAIN(registers_per_multiprocessor); PLAIN(shared_bytes_per_multiprocessor); PLAIN(copy_engines);
  PLAIN(memory_bytes); PLAIN(memory_bytes_per_s); PLAIN(max_sm_clock_mhz); PLAIN(default_power_limit_w);
  PLAIN(max_pcie_generation); PLAIN(max_pcie_width); PLAIN(own_pcie_generation); PLAIN(numa_node); PLAIN(near_cpus);
  PLAIN(nvlink_count); PLAIN(mig_instance); PLAIN(shares_memory);
}
GPUWHY_COLUMNS(Process) {
  SPAN(); PLAIN(pid); PLAIN(parent); PLAIN(host); PLAIN(command); PLAIN(rank); PLAIN(opened_gpu);
  PLAIN(tracer_worked); PLAIN(allocations_complete); PLAIN(cpus_allowed); PLAIN(cpu_quota); PLAIN(user);
}
GPUWHY_COLUMNS(Stream) { PLAIN(process); PLAIN(device); PLAIN(context); PLAIN(number); PLAIN(kind); }
GPUWHY_COLUMNS(Shape) {
  PLAIN(grid_x); PLAIN(grid_y); PLAIN(grid_z); PLAIN(block_x); PLAIN(block_y); PLAIN(block_z); PLAIN(registers);
  PLAIN(static_shared_bytes); PLAIN(dynamic_shared_bytes);
}
GPUWHY_COLUMNS(Frame) {
  PLAIN(function); PLAIN(file); PLAIN(line); PLAIN(module); PLAIN(source); PLAIN(language); PLAIN(user);
}
GPUWHY_COLUMNS(Stack) { DELTA(frame); DELTA(caller); }
GPUWHY_COLUMNS(Traced) { SPAN(); PLAIN(process); PLAIN(device); }
GPUWHY_COLUMNS(Operator) {
  PLAIN(name); PLAIN(outer); PLAIN(module); PLAIN(module_type); PLAIN(inputs); PLAIN(outputs); PLAIN(stack); PLAIN(pass);
}

GPUWHY_COLUMNS(Operation) {
  SPAN(); DELTA(correlation); PLAIN(bytes); PLAIN(name); PLAIN(shape); PLAIN(stream); PLAIN(process); PLAIN(device);
  PLAIN(peer); PLAIN(channel); PLAIN(kind); PLAIN(direction); PLAIN(source); PLAIN(destination);
}
GPUWHY_COLUMNS(Call) {
  SPAN(); DELTA(correlation); PLAIN(name); PLAIN(process); DELTA(thread); PLAIN(result); PLAIN(kind); PLAIN(stack);
  PLAIN(graph);
}
GPUWHY_COLUMNS(GraphTiming) { TIME(); PLAIN(process); PLAIN(graph); PLAIN(call_ns); PLAIN(gpu_ns); }
GPUWHY_COLUMNS(Label) {
  TIME(); DELTA(correlation); DELTA(run); PLAIN(gpu_ns); DELTA(op); PLAIN(name); PLAIN(shape); PLAIN(process);
  PLAIN(device); PLAIN(kind);
}
GPUWHY_COLUMNS(CallTarget) { TIME(); DELTA(correlation); PLAIN(process); PLAIN(stream); DELTA(event); }
GPUWHY_COLUMNS(Allocation) {
  TIME(); DELTA(address); PLAIN(bytes); DELTA(correlation); PLAIN(pool_bytes); PLAIN(process); PLAIN(device);
  PLAIN(memory); PLAIN(release); PLAIN(stack);
}
GPUWHY_COLUMNS(TensorSample) {
  TIME(); PLAIN(process); PLAIN(device); PLAIN(framework); DELTA(live_bytes); DELTA(least_bytes); DELTA(most_bytes);
  DELTA(peak_bytes); DELTA(reserved_bytes); DELTA(room_bytes); DELTA(limit_bytes); DELTA(weights_bytes);
  DELTA(gradients_bytes); DELTA(optimizer_bytes); DELTA(activations_bytes);
}
GPUWHY_COLUMNS(Holding) {
  TIME(); PLAIN(process); PLAIN(device); PLAIN(occasion); PLAIN(part); PLAIN(stack); PLAIN(module); PLAIN(bytes);
  PLAIN(blocks); PLAIN(rounds);
}
GPUWHY_COLUMNS(TensorEvent) { TIME(); PLAIN(process); PLAIN(device); DELTA(block); PLAIN(bytes); PLAIN(scales); PLAIN(workspace); }
GPUWHY_COLUMNS(MemoryFailure) {
  TIME(); PLAIN(process); PLAIN(device); PLAIN(framework); PLAIN(stack); PLAIN(requested_bytes); PLAIN(live_bytes);
  PLAIN(reserved_bytes); PLAIN(limit_bytes); PLAIN(free_bytes);
}
GPUWHY_COLUMNS(Migration) {
  SPAN(); PLAIN(process); PLAIN(device); PLAIN(kind); PLAIN(bytes); PLAIN(faults); PLAIN(prefetch);
}
GPUWHY_COLUMNS(Range) { SPAN(); PLAIN(name); PLAIN(domain); PLAIN(process); DELTA(thread); PLAIN(kind); }
GPUWHY_COLUMNS(Delay) { SPAN(); PLAIN(process); DELTA(thread); PLAIN(kind); }
GPUWHY_COLUMNS(Sample) {
  TIME(); PLAIN(device);
  for (const Metric& metric : gpu_metrics()) visit(metric.name, metric.column, metric.delta ? Coding::delta : Coding::plain);
}
GPUWHY_COLUMNS(NvLinkSample) {
  TIME(); PLAIN(device); PLAIN(number); PLAIN(active); DELTA(tx_bytes); DELTA(rx_bytes); PLAIN(errors);
}
GPUWHY_COLUMNS(DeviceEvent) { TIME(); PLAIN(device); PLAIN(kind); PLAIN(code); }
GPUWHY_COLUMNS(Placement) { TIME(); PLAIN(process); DELTA(thread); PLAIN(node); PLAIN(pinned_bytes); }
GPUWHY_COLUMNS(ProcessSample) {
  TIME(); PLAIN(device); DELTA(driver_pid); PLAIN(process); DELTA(memory_bytes); PLAIN(utilization_pct);
  DELTA(peak_memory_bytes);
}
GPUWHY_COLUMNS(HostSample) { TIME(); PLAIN(process); DELTA(thread); PLAIN(stack); PLAIN(gil_holder); PLAIN(state); }
GPUWHY_COLUMNS(Usage) {
  SPAN(); PLAIN(process); DELTA(thread); PLAIN(cpu_us); PLAIN(system_us); PLAIN(queued_us); PLAIN(read_bytes);
  PLAIN(written_bytes);
}
GPUWHY_COLUMNS(ClockAnchor) { TIME(); visit("wall_clock_ns", &Row::wall_clock, Coding::delta); }
GPUWHY_COLUMNS(Fact) { TIME(); PLAIN(process); PLAIN(key); PLAIN(value); }
GPUWHY_COLUMNS(Notice) { TIME(); PLAIN(process); PLAIN(text); }
GPUWHY_COLUMNS(Loss) { TIME(); PLAIN(process); PLAIN(name); PLAIN(count); }
GPUWHY_COLUMNS(NvLink) {
  TIME(); PLAIN(device); PLAIN(number); PLAIN(generation); PLAIN(max_bytes_per_s); PLAIN(peer_kind); PLAIN(peer);
  PLAIN(peer_pci_bus);
}
// clang-format on

#undef GPUWHY_COLUMNS
#undef PLAIN
#undef DELTA
#undef TIME
#undef SPAN

}  // namespace gpuwhy
