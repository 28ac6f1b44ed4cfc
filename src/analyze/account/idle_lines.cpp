#include "analyze/account/idle_lines.hpp"

#include <utility>

#include "analyze/account/sampled_idle.hpp"
#include "analyze/thresholds.hpp"

namespace gpuwhy {
namespace {

/// Stacks arrive later than the GPU's samples of the same time, by less than this.
constexpr Nanos kMemory = 5 * kSecond;

}  // namespace

DeviceId IdleLines::device_of(const Recording& recording, ProcessId process) const {
  if (const DeviceId home = homes_.of(process); home != DeviceId::none) return home;
  // Where the driver lists none of the processes, the program itself can only be on the one GPU that there is.
  const bool only_choice =
      homes_.empty() && recording.devices.size() == 1 && process == decltype(recording.processes)::id_at(0);
  return only_choice ? recording.devices.ids().front() : DeviceId::none;
}

bool IdleLines::weigh(const Recording& recording, const Seen& seen) {
  const DeviceId device = device_of(recording, seen.process);
  const std::deque<Busy>& busy = busy_[device];
  const auto after = std::ranges::lower_bound(busy, seen.activity.time + limits::kUtilizationLag, {}, &Busy::time);
  if (after == busy.end()) return false;
  idle_ns_[device].add(seen.activity.stack,
                       static_cast<double>(seen.activity.stands_for.length()) * (1 - after->share));
  return true;
}

void IdleLines::add(const Recording& recording, const Host& host, Interval time) {
  homes_.add(rows_in(recording.process_samples, time));
  Nanos now = 0;
  for (const Sample& sample : rows_in(recording.samples, time)) {
    const Reading busy = sample.utilization_pct ? sample.utilization_pct : sample.sm_active_pct;
    if (busy) busy_[sample.device].push_back({sample.time, std::clamp(*busy / 100, 0.0, 1.0)});
    now = sample.time;
  }
  const auto take = [&](const Seen& seen) {
    if (!weigh(recording, seen) && seen.activity.time + kMemory > now && now > 0) waiting_.push_back(seen);
  };
  std::ranges::for_each(std::exchange(waiting_, {}), take);
  for (const Host::Thread& thread : host.threads()) {
    // Other threads than the main one mostly wait, and hold up nothing by it.
    const bool is_main = thread.second == static_cast<ThreadId>(recording.processes[thread.first].pid);
    for (const Activity& activity : host.during(thread, time)) {
      if (activity.stack != StackId::none && (is_main || activity.state == ThreadState::running))
        take({thread.first, activity});
    }
  }
  for (auto& [device, busy] : busy_) {
    while (!busy.empty() && busy.front().time + kMemory < now) busy.pop_front();
  }
}

std::vector<LineTotal> IdleLines::lines(const Recording& recording, const StackReader& reader, DeviceId device) const {
  const auto stacks = idle_ns_.find(device);
  if (stacks == idle_ns_.end()) return {};
  LineTally tally;
  for (const auto& [stack, time] : stacks->second) {
    if (time > 0 && !waits_for_gpu(recording, stack)) tally.add(reader, stack, time);
  }
  return totals_of(tally);
}

std::vector<LineTotal> totals_of(const Tally<FrameId>& lines) {
  std::vector<LineTotal> totals;
  for (const auto& [line, value] : lines.ranked()) totals.push_back({line, value});
  return totals;
}

}  // namespace gpuwhy
