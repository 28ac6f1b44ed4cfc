#include "present/html/items.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "base/units.hpp"
#include "frameworks/kernel_names.hpp"
#include "model/call_kinds.hpp"
#include "model/names.hpp"
#include "present/wording.hpp"

namespace gpuwhy::html {
namespace {

void add_detail(Item& item, std::string_view key, std::string_view value) {
  item.details += fmt::format("{}\t{}\n", key, printable(value));
}

std::string dimensions(uint32_t x, uint32_t y, uint32_t z) {
  return z > 1 ? fmt::format("{} × {} × {}", x, y, z) : y > 1 ? fmt::format("{} × {}", x, y) : std::to_string(x);
}

Item describe_kernel(const Source& source, const Operation& operation) {
  const Recording& recording = source.recording;
  Item item{is_collective(recording.text(operation.name)) ? "collective" : "kernel",
            kernel_label(source, operation.name), kernel_name(recording, operation.name)};
  if (!recording.shapes.has(operation.shape)) return item;
  const Shape& shape = recording.shapes[operation.shape];
  const Reading multiprocessors = recording.devices[operation.device].multiprocessors;
  add_detail(item, "Grid",
             grid_of(shape) + (multiprocessors ? fmt::format(", on {:.0f} multiprocessors", *multiprocessors) : ""));
  add_detail(item, "Block", block_of(shape));
  if (shape.registers > 0) add_detail(item, "Registers", fmt::format("{} a thread", shape.registers));
  add_detail(item, "Shared memory", format_bytes(shape.static_shared_bytes + shape.dynamic_shared_bytes));
  return item;
}

Item describe_transfer(const Recording& recording, const Operation& operation) {
  const MemoryKind host = !operation.crosses_link()                     ? MemoryKind::unknown
                          : operation.direction == Direction::to_device ? operation.source
                                                                        : operation.destination;
  Item item = operation.kind == OperationKind::copy ? Item{"copy", copy_name(operation.direction, host)}
                                                    : Item{"memset", "memset"};
  // The page works out the size and the rate from this line.
  if (operation.bytes) add_detail(item, "bytes", fmt::format("{:.0f}", *operation.bytes));
  if (operation.source != MemoryKind::unknown) add_detail(item, "From", name_of(operation.source));
  if (operation.destination != MemoryKind::unknown) add_detail(item, "To", name_of(operation.destination));
  if (operation.peer != DeviceId::none) add_detail(item, "Peer", gpu_title(recording, operation.peer));
  return item;
}

std::string_view paint_of(CallKind kind) {
  switch (kind) {
    case CallKind::launch: return "launch-call";
    case CallKind::copy:
    case CallKind::copy_async:
    case CallKind::memset: return "copy-call";
    default: return is_synchronize(kind) ? "sync-call" : "other-call";
  }
}

}  // namespace

Item describe_event(const Source& source, const Operation& operation) {
  return computes(operation) ? describe_kernel(source, operation) : describe_transfer(source.recording, operation);
}

Item describe_event(const Source& source, const Call& call) {
  Item item{paint_of(call.kind), source.recording.text(call.name)};
  if (call.result != 0) add_detail(item, "Returned", fmt::format("CUDA error {}", call.result));
  return item;
}

Item describe_event(const Source& source, const Range& range) {
  Item item{range.kind == RangeKind::mark ? "mark" : "range", source.recording.text(range.name)};
  if (range.domain != StringId::none) add_detail(item, "Domain", source.recording.text(range.domain));
  return item;
}

Item describe_event(const Source&, const Delay& delay) {
  return {"delay", delay.kind == DelayKind::jit          ? "the driver compiles"
                   : delay.kind == DelayKind::loading    ? "the driver loads code"
                   : delay.kind == DelayKind::queue_full ? "the launch queue is full"
                                                         : "the tracer's own work"};
}

Item describe_phase(const Phase& phase) {
  const std::string_view paint = !phase.steady                                                     ? "once"
                                 : phase.kind == PhaseKind::evaluate                               ? "evaluate"
                                 : phase.kind == PhaseKind::checkpoint                             ? "checkpoint"
                                 : phase.kind == PhaseKind::train || phase.kind == PhaseKind::loop ? "loop"
                                                                                                   : "between";
  Item item{paint, phase.name};
  add_detail(item, "Kind", name_of(phase.kind));
  add_detail(item, "In all", time_of(phase.time.length()));
  if (!phase.where.label.empty()) add_detail(item, "Where", phase.where.label);
  return item;
}

Item describe_activity(const Source& source, const Activity& activity) {
  const bool runs = activity.state == ThreadState::running || activity.state == ThreadState::collecting_garbage;
  const std::string state(name_of(activity.state));
  const FrameId where = source.host.stacks().where(activity.stack);
  Item item{.paint = runs ? "running" : "waiting",
            .label = where != FrameId::none ? describe(source.recording, where) : state,
            .stack = activity.stack};
  add_detail(item, "State", state);
  return item;
}

std::string kernel_name(const Recording& recording, StringId symbol) {
  return symbol != StringId::none ? demangle(recording.text(symbol)) : "unnamed";
}

std::string kernel_label(const Source& source, StringId symbol) {
  const std::string label = source.kernel_labels[source.recording.text(symbol)];
  return label.empty() ? kernel_name(source.recording, symbol) : label;
}

std::string copy_name(Direction direction, MemoryKind host_memory) {
  return fmt::format("copy{}{}", direction != Direction::unknown ? fmt::format(" {}", name_of(direction)) : "",
                     host_memory != MemoryKind::unknown ? fmt::format(", {}", name_of(host_memory)) : "");
}

std::string grid_of(const Shape& shape) { return dimensions(shape.grid_x, shape.grid_y, shape.grid_z); }
std::string block_of(const Shape& shape) { return dimensions(shape.block_x, shape.block_y, shape.block_z); }

std::string gpu_title(const Recording& recording, DeviceId device) {
  const StringId host = recording.devices[device].host;
  const auto elsewhere = [&](const Device& other) { return other.host != host; };
  const bool name_host = host != StringId::none && std::ranges::any_of(recording.devices.rows(), elsewhere);
  return device_name(recording, device) + (name_host ? " on " + recording.text(host) : "");
}

std::string process_title(const Recording& recording, ProcessId process) {
  const Process& row = recording.processes[process];
  return (row.pid != 0 ? fmt::format("Process {}", row.pid) : "Process") +
         (row.rank >= 0 ? fmt::format(", rank {}", row.rank) : "");
}

}  // namespace gpuwhy::html
