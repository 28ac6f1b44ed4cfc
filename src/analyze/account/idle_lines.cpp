#include "analyze/account/idle_lines.hpp"

#include <utility>

#include "analyze/thresholds.hpp"
#include "base/text.hpp"

namespace gpuwhy {
namespace {

/// Stacks arrive later than the GPU's samples of the same time, by less than this.
constexpr Nanos kMemory = 5 * kSecond;

/// From outside, a thread that spins inside the driver looks like one at work.
bool waits_for_gpu(const Recording& recording, StackId stack) {
  const Frame& frame = recording.frames[recording.stacks[stack].frame];
  const std::string text = recording.text(frame.function) + " " + recording.text(frame.source);
  return contains_any(text,
                      {"synchronize", "block_until_ready", "device_get", "asnumpy", ".item()", ".cpu()", ".tolist()"});
}

}  // namespace

DeviceId IdleLines::device_of(const Recording& recording, ProcessId process) const {
  if (const auto home = homes_.find(process); home != homes_.end()) return home->second.second;
  // Where the driver lists none of the processes, the program itself can only be on the one GPU that there is.
  const bool only_choice =
      homes_.empty() && recording.devices.size() == 1 && process == decltype(recording.processes)::id_at(0);
  return only_choice ? recording.devices.ids().front() : DeviceId::none;
}

bool IdleLines::weigh(const Recording& recording, const HostSample& sample) {
  const DeviceId device = device_of(recording, sample.process);
  const std::deque<Busy>& busy = busy_[device];
  const auto after = std::ranges::lower_bound(busy, sample.time + limits::kUtilizationLag, {}, &Busy::time);
  if (after == busy.end()) return false;
  Nanos& last = last_seen_.try_emplace({sample.process, sample.thread}, sample.time).first->second;
  const Nanos length = std::min(sample.time - std::exchange(last, sample.time), limits::kLongestHostSample);
  // Other threads than the main one mostly wait, and hold up nothing by it.
  const bool counts = sample.thread == static_cast<ThreadId>(recording.processes[sample.process].pid) ||
                      sample.state == ThreadState::running;
  if (counts && sample.stack != StackId::none)
    idle_ns_[device].add(sample.stack, static_cast<double>(length) * (1 - after->share));
  return true;
}

void IdleLines::add(const Recording& recording, Interval time) {
  for (const ProcessSample& sample : rows_in(recording.process_samples, time)) {
    if (sample.process == ProcessId::none) continue;
    auto& home = homes_[sample.process];
    home = std::max(home, {sample.memory_bytes.value_or(0), sample.device});
  }
  Nanos now = 0;
  for (const Sample& sample : rows_in(recording.samples, time)) {
    const Reading busy = sample.utilization_pct ? sample.utilization_pct : sample.sm_active_pct;
    if (busy) busy_[sample.device].push_back({sample.time, std::clamp(*busy / 100, 0.0, 1.0)});
    now = sample.time;
  }
  const auto take = [&](std::span<const HostSample> samples) {
    for (const HostSample& sample : samples) {
      if (!weigh(recording, sample) && sample.time + kMemory > now && now > 0) waiting_.push_back(sample);
    }
  };
  take(std::exchange(waiting_, {}));
  take(rows_in(recording.host_samples, time));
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
