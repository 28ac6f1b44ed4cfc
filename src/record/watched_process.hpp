#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "record/journal.hpp"
#include "record/native_stacks.hpp"
#include "record/running_stacks.hpp"
#include "record/sources.hpp"
#include "sample/procfs.hpp"
#include "sample/python.hpp"
#include "sample/waits.hpp"

namespace gpuwhy {

/// Where samples of the host go.
struct HostSinks {
  Journal& journal;
  Sources& sources;
  NativeStacks& native;
};

/// Samples one process from outside: what its threads do, where, and what they use.
class WatchedProcess {
 public:
  WatchedProcess(pid_t pid, ProcessId id, HostSinks sinks)
      : pid_(pid), id_(id), sinks_(sinks), waits_(pid), usage_(pid, 0) {}

  /// A process that uses the GPU is sampled at every tick, in the threads that call CUDA and its main one. Any other,
  /// such as a data loader's worker, is sampled now and then.
  void set_focus() { focused_ = true; }

  /// Puts it in focus once it has started CUDA, with no tracer to say so. All its threads are then sampled.
  void look_from_outside();

  /// Its tracer takes over the stacks of running threads.
  void note_tracer() { has_tracer_ = true; }
  void add_feeding_thread(ThreadId thread) { feeding_.insert(thread); }

  /// Between windows, it too is sampled only now and then.
  void set_between_windows(bool resting) { between_windows_ = resting; }
  bool is_sampled_fast() const { return focused_ && !between_windows_; }

  /// Has blocked threads' native stacks taken. The tracer takes those of running ones.
  void set_native() { native_ = true; }

  /// Looks for an interpreter, unless that is settled. True if Python stacks can be read.
  bool find_python();
  std::optional<PythonLayout> python_layout() const {
    return python_ ? std::optional(python_->layout()) : std::nullopt;
  }

  void tick(Nanos now);

  /// Moves the samples gathered so far to the journal.
  void commit();

 private:
  struct Thread {
    Thread(pid_t pid, ThreadId id);
    ProcFile syscall;
    ProcFile stat;
    UsageMeter usage;
    std::unique_ptr<RunningStacks> running;
    Address python_state = 0;
    Nanos usage_due = 0;
  };

  void refresh_threads();
  void refresh_modules(Nanos now);
  void take_running_stacks(ThreadId id, Thread& thread, ThreadState state);
  void check_permission(Nanos now);
  void sample(ThreadId id, Thread& thread, Nanos now);
  ThreadState state_of(Thread& thread, const std::optional<Blocked>& blocked, bool running, Nanos now);
  void add_python_stack(const Thread& thread, HostSample& sample);
  FrameId intern(const PythonFrame& frame, bool outermost);
  void keep(const std::optional<Usage>& usage);

  pid_t pid_;
  ProcessId id_;
  HostSinks sinks_;
  WaitClassifier waits_;
  UsageMeter usage_;

  bool focused_ = false;
  bool between_windows_ = false;
  bool forbidden_ = false;
  bool native_ = false;
  bool from_outside_ = false;
  bool has_tracer_ = false;
  Nanos modules_due_ = 0;
  size_t modules_hash_ = 0;
  std::map<ThreadId, bool> is_drivers_;
  bool python_settled_ = false;
  uint64_t python_searches_ = 0;
  std::unique_ptr<PythonReader> python_;
  std::set<ThreadId> feeding_;
  std::map<ThreadId, Thread> threads_;
  Nanos background_due_ = 0;
  Nanos usage_due_ = 0;

  std::map<std::pair<const PythonFrame*, bool>, FrameId> frames_;  ///< Also by whether it is the outermost.
  std::map<std::pair<StackId, const PythonFrame*>, StackId> stacks_;
  std::vector<HostSample> samples_;
  std::vector<Usage> used_;
};

}  // namespace gpuwhy
