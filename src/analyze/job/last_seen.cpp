#include "analyze/job/last_seen.hpp"

#include <bit>

#include "analyze/job/limits.hpp"

namespace gpuwhy::job {
namespace {

constexpr size_t kMostFrames = 32;

}  // namespace

void StayTracker::add(const Segment& segment, std::span<const Activity> activities, DeviceId device, Nanos last_work) {
  const Recording& recording = segment.recording;
  const StackReader& stacks = segment.host.stacks();
  if (std::exchange(last_work_, last_work) != last_work)
    current_.utilization = current_.memory_utilization = current_.readings = 0;
  if (recording.devices.size() == 1) device = recording.devices.ids().front();
  auto samples = segment.samples[device];
  const auto listed = segment.process_samples[device];
  shares_gpu_ |=
      std::ranges::any_of(listed, [&](auto* each) { return each->driver_pid != listed.front()->driver_pid; });
  for (const Activity& activity : activities) {
    if (activity.stack == StackId::none) continue;
    // A native thread that spins in the driver is at another instruction each time.
    const FrameId where = stacks.where(activity.stack);
    const bool python = recording.frames[recording.stacks[activity.stack].frame].language == Language::python;
    const std::pair place(python ? activity.stack : StackId::none, where);
    if (current_.samples == 0 || place != current_.place) {
      current_ = {.time = {activity.time, activity.time},
                  .place = place,
                  .where = where,
                  .later = activity,
                  .moves_before = current_.moves_before + 1,
                  .longest_before = std::max(current_.longest_before, current_.time.length())};
    }
    for (; !samples.empty() && samples.front()->time < activity.time; samples = samples.subspan(1)) {
      if (samples.front()->time < std::max(current_.time.end, last_work) || !samples.front()->utilization_pct) continue;
      current_.utilization += *samples.front()->utilization_pct;
      current_.memory_utilization += samples.front()->memory_utilization_pct.value_or(0);
      ++current_.readings;
    }
    current_.time.end = activity.time;
    if (std::has_single_bit(++current_.samples)) current_.typical = std::exchange(current_.later, activity);
    if (activity.time <= last_work) current_.longest_before = std::max(current_.longest_before, current_.time.length());
    if (idle(current_).length() >= limits::kStall) long_ = current_;
  }
}

// With no earlier steps to compare with, the GPU must agree. It does nothing; or it is held by a kernel that moves no
// data, and no launch was missed for want of a trace.
bool StayTracker::is_stuck_throughout(const Recording& recording, ProcessId process, const LastSeen& last) const {
  if (!recording.fact(FactKey::began) || last.exited || last_work_ > current_.time.start ||
      current_.time.length() < limits::kStallThroughout ||
      current_.longest_before * limits::kStallFactor > current_.time.length())
    return false;
  const bool launched_nothing = recording.fact(FactKey::launched, process).has_value();
  if (!(*last.utilization_pct >= limits::kHeldBusyPct))
    return launched_nothing || *last.utilization_pct < limits::kIdlePct;
  const bool moves_data = !shares_gpu_ && current_.memory_utilization / current_.readings >= limits::kWaitingMemoryPct;
  return (launched_nothing || last.awaits_ranks) && (!moves_data || last.state != ThreadState::running);
}

LastSeen StayTracker::last_seen(const Recording& recording, ProcessId process, Nanos end) const {
  const Nanos ended = recording.processes[process].end;
  LastSeen last{.exited = ended != 0 && end - ended >= limits::kStall};
  if (current_.samples == 0) return last;

  // A program that goes on from a long stay has merely paused, unless it is being taken down.
  const Nanos grace = recording.ending() == Ending::failed ? limits::kTeardown : kSecond;
  const bool lasts = idle(long_).length() >= limits::kStall && current_.time.end - long_.time.end <= grace;
  const Stay& stay = lasts ? long_ : current_;

  for (const FrameId frame : frames_in(recording, stay.typical.stack)) {
    if (last.stack.size() < kMostFrames) last.stack.push_back(place_of(recording, frame));
  }
  last.where = place_of(recording, stay.where);
  last.state = stay.typical.state;
  last.quiet_ns = current_.time.end - last_work_;
  last.utilization_pct = stay.utilization / stay.readings;
  last.awaits_ranks = stay.typical.awaits_ranks;
  last.awaits_requests = stay.typical.cause == Cause::no_work && !last.awaits_ranks;
  if (lasts && !last.exited && stay.moves_before >= limits::kFewestMoves &&
      idle(stay).length() >= limits::kStallFactor * stay.longest_before) {
    last.stuck_ns = idle(stay).length();
  } else if (is_stuck_throughout(recording, process, last)) {
    last.stuck_ns = current_.time.length();
    last.stuck_throughout = true;
  }
  return last;
}

void ThreadTracker::add(const Segment& segment) {
  const StackReader& stacks = segment.host.stacks();
  for (const HostSample& sample : segment.owned(segment.recording.host_samples)) {
    if (sample.stack != StackId::none && !stacks.is_housekeeping(sample.stack))
      latest_[{sample.process, sample.thread}] = {sample.time, sample.state, stacks.where(sample.stack)};
  }
  if (!segment.is_last())
    std::erase_if(latest_, [&](const auto& entry) { return entry.second.time + limits::kTeardown < segment.own.end; });
}

std::vector<ThreadPlace> ThreadTracker::beside(const Recording& recording, Host::Thread feeding, Nanos end) const {
  std::vector<ThreadPlace> places;
  for (const auto& [thread, seen] : latest_) {
    if (thread != feeding && descends(recording, thread.first, feeding.first) &&
        seen.time + limits::kStallThroughout >= end)
      places.push_back(
          {recording.processes[thread.first].pid, thread.second, seen.state, place_of(recording, seen.where)});
  }
  return places;
}

}  // namespace gpuwhy::job
