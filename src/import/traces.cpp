#include "import/traces.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "base/units.hpp"
#include "model/clocks.hpp"
#include "model/missing_work.hpp"

namespace gpuwhy {
namespace {

/// Starting up takes memory and loads code; and torch.profiler numbers steps from 0, of which the first two warm up.
bool began_after_start_up(const Recording& recording) {
  constexpr int kWarmStep = 2;
  std::optional<int> first_step;
  for (const Range& range : recording.ranges) {
    if (range.kind != RangeKind::step) continue;
    const std::string_view name = recording.text(range.name);
    if (const auto number = parse_integer<int>(name.substr(name.rfind('#') + 1)))
      first_step = std::min(*number, first_step.value_or(*number));
  }
  if (first_step >= kWarmStep) return true;
  const auto sets_up = [](const Call& call) { return call.kind == CallKind::allocate || call.kind == CallKind::load; };
  return !recording.calls.empty() && std::ranges::none_of(recording.calls, sets_up);
}

/// A profiler that drops records, or cannot see into graphs, leaves launches with no work.
void note_missing_work(Recording& recording) {
  constexpr double kNotableShare = 0.01;
  const auto is_launch = [](const Call& call) { return call.kind == CallKind::launch; };
  // A copy of no bytes has no work either, so copies alone prove no loss.
  const auto missing =
      static_cast<size_t>(std::ranges::count_if(calls_with_missing_work(recording, CallIndex(recording)),
                                                [&](Index i) { return is_launch(recording.calls[i]); }));
  if (missing == 0) return;
  recording.add_fact(FactKey::lacks, "operations");
  const auto launches = static_cast<size_t>(std::ranges::count_if(recording.calls, is_launch));
  if (static_cast<double>(missing) <= kNotableShare * static_cast<double>(launches)) return;
  recording.add_notice(
      fmt::format("The trace lacks the GPU work of {} of its {} launches, whose time reads as unknown.",
                  format_count(missing), format_count(launches)));
}

}  // namespace

bool is_labelled(size_t position, size_t count) {
  constexpr size_t kStretches = 3;
  constexpr size_t kStretchLength = 20'000;
  if (count <= kStretches * kStretchLength) return true;
  // The first stretch begins the trace and the last ends it.
  return position % ((count - kStretchLength) / (kStretches - 1)) < kStretchLength;
}

Label label_of(const Operation& operation, Nanos launched, uint64_t run, OperatorId op) {
  return {.time = launched,
          .correlation = operation.correlation,
          .run = run,
          .gpu_ns = operation.duration(),
          .op = op,
          .name = operation.name,
          .shape = operation.shape,
          .process = operation.process,
          .device = operation.device,
          .kind = operation.kind};
}

void mark_traced_throughout(Recording& recording, std::optional<Nanos> wall_clock) {
  std::vector<bool> used_gpu(recording.processes.size() + 1);
  for (const Operation& operation : recording.operations) used_gpu[static_cast<size_t>(operation.process)] = true;
  for (const Call& call : recording.calls) used_gpu[static_cast<size_t>(call.process)] = true;

  align_clocks(recording);
  const Interval all = recording.extent();
  for (const ProcessId id : recording.processes.ids()) {
    Process& process = recording.processes.edit(id);
    process.start = all.start;
    if (!used_gpu[static_cast<size_t>(id)]) continue;
    process.opened_gpu = process.tracer_worked = true;
    recording.traced.add({all.start, all.end, id});
  }
  if (began_after_start_up(recording)) recording.add_fact(FactKey::began, kAfterStartUp);
  note_missing_work(recording);
  // Some versions count from the epoch and others from boot, without saying which.
  constexpr Nanos kYear2001 = 1'000'000'000 * kSecond;
  if (wall_clock && *wall_clock + all.start > kYear2001 && *wall_clock + all.start < kForever)
    recording.anchors.push_back({all.start, *wall_clock + all.start});
}

}  // namespace gpuwhy
