#include "import/traces.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "base/units.hpp"
#include "model/launches.hpp"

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

/// A profiler that drops records, or cannot see into graphs, leaves launches with no work. So does capturing a graph,
/// and so do the two ends of any trace.
void warn_of_missing_work(Recording& recording) {
  constexpr double kNotableShare = 0.01;
  const CallIndex index(recording);
  std::vector<bool> has_work(recording.calls.size());
  Interval inside{kForever, -kForever};
  for (const Operation& operation : recording.operations) {
    const Index call = index.launch_of(operation);
    if (call == kNoIndex) continue;
    has_work[call] = true;
    inside = {std::min(inside.start, recording.calls[call].start), std::max(inside.end, recording.calls[call].end)};
  }
  size_t launches = 0;
  size_t missing = 0;
  for (const Call& call : recording.calls) {
    if (call.kind == CallKind::other && contains(recording.text(call.name), "BeginCapture")) return;
    if (call.kind != CallKind::launch || call.result != 0 || !inside.contains(call.start)) continue;
    const Index outermost = index.find(call.process, call.correlation);
    ++launches;
    missing += outermost != kNoIndex && !has_work[outermost] ? 1 : 0;
  }
  if (static_cast<double>(missing) <= kNotableShare * static_cast<double>(launches)) return;
  recording.add_notice(fmt::format("The trace lacks the GPU work of {} of its {} launches, whose time reads as idle.",
                                   format_count(missing), format_count(launches)));
}

}  // namespace

void mark_traced_throughout(Recording& recording, std::optional<Nanos> wall_clock) {
  std::vector<bool> used_gpu(recording.processes.size() + 1);
  for (const Operation& operation : recording.operations) used_gpu[static_cast<size_t>(operation.process)] = true;
  for (const Call& call : recording.calls) used_gpu[static_cast<size_t>(call.process)] = true;

  const Interval all = recording.extent();
  for (const ProcessId id : recording.processes.ids()) {
    Process& process = recording.processes.edit(id);
    process.start = all.start;
    if (!used_gpu[static_cast<size_t>(id)]) continue;
    process.opened_gpu = process.tracer_worked = true;
    recording.traced.add({all.start, all.end, id});
  }
  if (began_after_start_up(recording)) recording.add_fact("began", "after start-up");
  warn_of_missing_work(recording);
  // Some versions count from the epoch and others from boot, without saying which.
  constexpr Nanos kYear2001 = 1'000'000'000 * kSecond;
  if (wall_clock && *wall_clock + all.start > kYear2001 && *wall_clock + all.start < kForever)
    recording.anchors.push_back({all.start, *wall_clock + all.start});
}

}  // namespace gpuwhy
