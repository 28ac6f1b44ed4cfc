#include "import/traces.hpp"

namespace gpuwhy {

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
  // Some versions count from the epoch and others from boot, without saying which.
  constexpr Nanos kYear2001 = 1'000'000'000 * kSecond;
  if (wall_clock && *wall_clock + all.start > kYear2001 && *wall_clock + all.start < kForever)
    recording.anchors.push_back({all.start, *wall_clock + all.start});
}

}  // namespace gpuwhy
