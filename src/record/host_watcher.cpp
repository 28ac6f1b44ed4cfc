#include "record/host_watcher.hpp"

#include <random>

namespace gpuwhy {
namespace {

/// A short run needs many samples a second to find a line; a long one gathers enough at a lower rate.
constexpr Nanos kFastestPeriod = 2 * kMillisecond;
constexpr Nanos kFastestTime = 30 * kSecond;
constexpr Nanos kFastestTimeInWindow = 5 * kSecond;
constexpr Nanos kSteadyPeriod = 5 * kMillisecond;

/// While every process in focus is between windows.
constexpr Nanos kBetweenWindowsPeriod = 50 * kMillisecond;

/// While no process has started CUDA.
constexpr Nanos kWaitingPeriod = 10 * kMillisecond;

constexpr Nanos kScanPeriod = 200 * kMillisecond;
constexpr size_t kMostProcesses = 128;

}  // namespace

void HostWatcher::start() {
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

void HostWatcher::stop() {
  thread_.request_stop();
  if (thread_.joinable()) thread_.join();
}

std::optional<PythonLayout> HostWatcher::focus(pid_t pid, ProcessId id) {
  const std::scoped_lock lock(mutex_);
  WatchedProcess& process = watched_.try_emplace(id, pid, id, sinks_).first->second;
  process.set_focus();
  process.note_tracer();
  fastest_until_ = monotonic_ns() + kFastestTime;
  if (!process.find_python()) process.set_native();
  return process.python_layout();
}

void HostWatcher::add_feeding_thread(ProcessId id, ThreadId thread) {
  const std::scoped_lock lock(mutex_);
  if (const auto process = watched_.find(id); process != watched_.end()) process->second.add_feeding_thread(thread);
}

void HostWatcher::set_traced(ProcessId id, bool traced) {
  const std::scoped_lock lock(mutex_);
  if (const auto process = watched_.find(id); process != watched_.end()) process->second.set_between_windows(!traced);
  if (traced) fastest_until_ = std::max(fastest_until_, monotonic_ns() + kFastestTimeInWindow);
}

void HostWatcher::follow(const std::vector<ProcessTree::Member>& living) {
  for (auto& [id, process] : watched_) process.commit();
  std::erase_if(watched_,
                [&](const auto& entry) { return sinks_.journal.open().recording.processes[entry.first].end != 0; });
  for (const auto& [pid, id] : living) {
    if (watched_.size() < kMostProcesses) watched_.try_emplace(id, pid, id, sinks_);
  }
  for (auto& [id, process] : watched_) {
    if (from_outside_ && sinks_.journal.open().recording.processes[id].opened_gpu) process.look_from_outside();
  }
}

void HostWatcher::run(const std::stop_token& stop) {
  // A fixed period would fall in step with a program's loop, and see the same part of it every time.
  std::minstd_rand random(static_cast<uint32_t>(monotonic_ns()));
  std::uniform_real_distribution<double> jitter(0.5, 1.5);
  Nanos scan_due = 0;
  while (!stop.stop_requested()) {
    const Nanos now = monotonic_ns();
    const auto living = now >= scan_due ? std::optional(tree_.scan()) : std::nullopt;
    std::unique_lock lock(mutex_);
    if (living) {
      follow(*living);
      scan_due = now + kScanPeriod;
    }
    for (auto& [id, process] : watched_) {
      if (sampling_) process.tick(now);
    }
    const bool any_fast =
        std::ranges::any_of(watched_, [](const auto& entry) { return entry.second.is_sampled_fast(); });
    const Nanos period = fastest_until_ == 0 || !sampling_ ? kWaitingPeriod
                         : !any_fast                       ? kBetweenWindowsPeriod
                         : now < fastest_until_            ? kFastestPeriod
                                                           : kSteadyPeriod;
    lock.unlock();
    std::this_thread::sleep_for(
        std::chrono::nanoseconds(static_cast<Nanos>(static_cast<double>(period) * jitter(random))));
  }
  const std::scoped_lock lock(mutex_);
  follow({});
}

}  // namespace gpuwhy
