// A sample never stops the thread. /proc/PID/task/TID/syscall tells whether it runs or in which system call it blocks,
// and its stack is read with process_vm_readv. The threads that call CUDA are sampled at every tick while the process
// is traced, and all others at a slower period.
#include "record/watched_process.hpp"

#include <fmt/core.h>

#include <bit>

#include "base/error.hpp"
#include "base/text.hpp"
#include "record/python_frames.hpp"
#include "sample/modules.hpp"

namespace gpuwhy {
namespace {

/// For the other Python threads of a process in focus, and for processes that are not.
constexpr Nanos kOtherThreadsPeriod = 20 * kMillisecond;
constexpr Nanos kBackgroundPeriod = 50 * kMillisecond;

constexpr Nanos kThreadUsagePeriod = 20 * kMillisecond;
constexpr Nanos kProcessUsagePeriod = 200 * kMillisecond;
constexpr Nanos kModulesPeriod = 2 * kSecond;

constexpr size_t kMostThreads = 48;
constexpr size_t kSnapshotBytes = 48U << 10U;

}  // namespace

WatchedProcess::Thread::Thread(pid_t pid, ThreadId id)
    : syscall(proc_path(pid, fmt::format("task/{}/syscall", id))),
      stat(proc_path(pid, fmt::format("task/{}/stat", id))),
      usage(pid, id) {}

bool WatchedProcess::find_python() {
  if (python_settled_) return python_ != nullptr;
  try {
    python_ = PythonReader::open(pid_);
    python_settled_ = python_ != nullptr;
    if (python_)
      sinks_.journal.open().recording.add_fact(FactKey::python, fmt::format("3.{}", python_->layout().minor), id_);
  } catch (const Error& error) {
    python_settled_ = true;
    auto entry = sinks_.journal.open();
    const bool is_child = entry.recording.processes[id_].parent != ProcessId::none;
    entry.recording.add_notice(error.what() + std::string(is_child ? " This concerns a child process." : ""), id_,
                               monotonic_ns());
  }
  return python_ != nullptr;
}

void WatchedProcess::look_from_outside() {
  if (from_outside_ || has_started_cuda(pid_) != true) return;
  from_outside_ = focused_ = true;
  native_ = !find_python();
}

void WatchedProcess::refresh_modules(Nanos now) {
  if (now < modules_due_) return;
  modules_due_ = now + kModulesPeriod;
  std::string maps = read_file(proc_path(pid_, "maps")).value_or("");
  size_t hash = 0;
  for (const Module& module : parse_modules(maps)) hash = (hash * 31) + module.start;
  if (std::exchange(modules_hash_, hash) != hash) sinks_.native.submit_modules(id_, std::move(maps));
}

void WatchedProcess::refresh_threads() {
  std::map<ThreadId, Address> wanted{{static_cast<ThreadId>(pid_), 0}};
  for (const ThreadId id : feeding_) {
    if (wanted.size() < kMostThreads) wanted[id] = 0;
  }
  for (const PythonReader::Thread& thread : python_ ? python_->threads() : std::vector<PythonReader::Thread>{}) {
    const bool room = focused_ && thread.id != 0 && wanted.size() < kMostThreads;
    if (room || wanted.contains(thread.id)) wanted[thread.id] = thread.state;
  }
  if (from_outside_ && native_) {
    std::map<ThreadId, bool> is_drivers;
    for (const ThreadId id : threads_of(pid_)) {
      if (wanted.size() >= kMostThreads) break;
      is_drivers[id] = is_drivers_.contains(id) ? is_drivers_[id] : is_drivers_thread(pid_, id);
      if (!is_drivers[id]) wanted.try_emplace(id);
    }
    is_drivers_ = std::move(is_drivers);
  }
  std::erase_if(threads_, [&](const auto& thread) { return !wanted.contains(thread.first); });
  for (const auto& [id, state] : wanted) threads_.try_emplace(id, pid_, id).first->second.python_state = state;
}

void WatchedProcess::tick(Nanos now) {
  const bool background_due = now >= background_due_;
  if (background_due) {
    background_due_ = now + (is_sampled_fast() ? kOtherThreadsPeriod : kBackgroundPeriod);
    // An interpreter is there from the start or nearly, so look for one ever more rarely.
    if (std::has_single_bit(++python_searches_)) find_python();
    refresh_threads();
    if (from_outside_ && native_ && !has_tracer_) refresh_modules(now);
  }
  for (auto& [id, thread] : threads_) {
    const bool feeds = is_sampled_fast() && (id == static_cast<ThreadId>(pid_) || feeding_.contains(id));
    if (feeds || background_due) sample(id, thread, now);
    if (focused_ && now >= thread.usage_due) {
      thread.usage_due = now + (feeds ? kThreadUsagePeriod : kProcessUsagePeriod);
      keep(thread.usage.read(now));
    }
  }
  if (now >= usage_due_) {
    usage_due_ = now + kProcessUsagePeriod;
    keep(usage_.read(now));
    check_permission(now);
  }
}

// A program can take the permission away at any time, by making itself not dumpable or by changing its user.
void WatchedProcess::check_permission(Nanos now) {
  const bool already_said = python_settled_ && !python_;
  if (!focused_ || forbidden_ || already_said || RemoteMemory(pid_).get<char>(0) || errno != EPERM) return;
  forbidden_ = true;
  sinks_.journal.open().recording.add_notice(
      "Some stacks are missing: this system does not let gpuwhy read the program's memory (process_vm_readv).", id_,
      now);
}

void WatchedProcess::keep(const std::optional<Usage>& usage) {
  if (usage) used_.emplace_back(*usage).process = id_;
}

void WatchedProcess::sample(ThreadId id, Thread& thread, Nanos now) {
  const std::string_view doing = thread.syscall.read();
  const auto blocked = parse_blocked(doing);
  HostSample sample{.time = monotonic_ns(), .process = id_, .thread = id};
  if (thread.python_state != 0) add_python_stack(thread, sample);
  sample.state = state_of(thread, blocked, doing.starts_with("running"), now);
  if (sample.state == ThreadState::unknown) {
    feeding_.erase(id);  // It has ended.
    return;
  }
  if (sample.state == ThreadState::running && thread.python_state != 0 && from_outside_ &&
      python_->gil_holder() == thread.python_state)
    sample.gil_holder = id;
  if (native_ && from_outside_) take_running_stacks(id, thread, sample.state);
  if (sample.state == ThreadState::gil) {
    const Address holder = python_->gil_holder();
    for (const auto& [other_id, other] : threads_) {
      if (holder != 0 && other.python_state == holder && other_id != id) sample.gil_holder = other_id;
    }
  }

  if (!native_ || !blocked) {
    samples_.push_back(sample);
    return;
  }
  StackSnapshot snapshot{.pc = blocked->pc, .sp = blocked->sp, .bytes = std::string(kSnapshotBytes, '\0')};
  snapshot.bytes.resize(RemoteMemory(pid_).read(blocked->sp, snapshot.bytes.data(), snapshot.bytes.size()));
  // The bytes are of use only if the thread stayed where it was.
  if (const auto after = parse_blocked(thread.syscall.read()); !after || after->sp != blocked->sp) snapshot = {};
  sinks_.native.submit(sample, std::move(snapshot));
}

void WatchedProcess::take_running_stacks(ThreadId id, Thread& thread, ThreadState state) {
  if (has_tracer_) return thread.running.reset();
  if (!thread.running && state == ThreadState::running) thread.running = std::make_unique<RunningStacks>(id);
  if (!thread.running) return;
  thread.running->drain([&](Nanos time, StackSnapshot snapshot) {
    sinks_.native.submit({.time = time, .process = id_, .thread = id, .state = ThreadState::running},
                         std::move(snapshot));
  });
}

ThreadState WatchedProcess::state_of(Thread& thread, const std::optional<Blocked>& blocked, bool running, Nanos now) {
  if (blocked) {
    const ThreadState state = waits_.classify(*blocked, now);
    return state == ThreadState::lock && python_ && python_->is_in_gil(blocked->arguments[0]) ? ThreadState::gil
                                                                                              : state;
  }
  if (!running) {
    // Where system calls are hidden, as under gVisor, only running can be told from waiting.
    const auto status = parse_status(thread.stat.read());
    if (!status || status->state == 'Z') return ThreadState::unknown;
    if (status->state != 'R') return ThreadState::other_wait;
  }
  const bool collecting =
      thread.python_state != 0 && python_->is_collecting() && python_->gil_holder() == thread.python_state;
  return collecting ? ThreadState::collecting_garbage : ThreadState::running;
}

void WatchedProcess::add_python_stack(const Thread& thread, HostSample& sample) {
  auto read = python_->stack({sample.thread, thread.python_state});
  if (!read) read = python_->stack({sample.thread, thread.python_state});
  if (!read) return;
  StackId stack{};
  for (auto frame = read->frames.rbegin(); frame != read->frames.rend(); ++frame) {
    const auto [known, added] = stacks_.try_emplace({stack, *frame});
    if (added) {
      const FrameId frame_id = intern(**frame, frame == read->frames.rbegin());
      known->second = sinks_.journal.open().intern.stack(frame_id, stack);
    }
    stack = known->second;
  }
  sample.time = read->time;
  sample.stack = stack;
}

FrameId WatchedProcess::intern(const PythonFrame& frame, bool outermost) {
  const auto [known, added] = frames_.try_emplace({&frame, outermost});
  if (added) known->second = intern_python_frame(sinks_.journal, sinks_.sources, pid_, frame, outermost);
  return known->second;
}

void WatchedProcess::commit() {
  auto entry = sinks_.journal.open();
  entry.recording.host_samples.insert(entry.recording.host_samples.end(), samples_.begin(), samples_.end());
  entry.recording.usage.insert(entry.recording.usage.end(), used_.begin(), used_.end());
  samples_.clear();
  used_.clear();
}

}  // namespace gpuwhy
