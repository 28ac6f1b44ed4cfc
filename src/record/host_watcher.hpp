#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <thread>

#include "record/process_tree.hpp"
#include "record/watched_process.hpp"

namespace gpuwhy {

/// The thread that follows the program's processes and samples their stacks.
///
/// It does so from the recorder, and not from inside the program: that takes none of the program's time or memory,
/// and also sees the time before CUDA starts and the processes that never use it.
class HostWatcher {
 public:
  HostWatcher(ProcessTree& tree, HostSinks sinks) : tree_(tree), sinks_(sinks) {}
  HostWatcher(const HostWatcher&) = delete;
  HostWatcher& operator=(const HostWatcher&) = delete;
  ~HostWatcher() { stop(); }

  void start();
  void stop();

  /// Until this is called, processes are followed and not sampled.
  void begin_sampling() { sampling_ = true; }

  /// Samples the process closely from now on. Where it has no Python to read, native stacks are taken.
  std::optional<PythonLayout> focus(pid_t pid, ProcessId id);
  void add_feeding_thread(ProcessId id, ThreadId thread);

  /// A process in focus is sampled slowly while it is not traced.
  void set_traced(ProcessId id, bool traced);

  /// For processes that no tracer may announce: those that have started CUDA are sampled closely. Call before `start`.
  void look_from_outside() { from_outside_ = true; }

 private:
  void run(const std::stop_token& stop);
  void follow(const std::vector<ProcessTree::Member>& living);

  ProcessTree& tree_;
  HostSinks sinks_;
  std::mutex mutex_;
  std::map<ProcessId, WatchedProcess> watched_;
  bool from_outside_ = false;
  Nanos fastest_until_ = 0;
  std::atomic<bool> sampling_{false};
  std::jthread thread_;
};

}  // namespace gpuwhy
