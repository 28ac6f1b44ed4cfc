// Processes and threads, as /proc shows them. Any of them can end between two reads.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/os.hpp"
#include "model/events.hpp"

namespace gpuwhy {

std::string proc_path(pid_t pid, std::string_view below);

/// A small file in /proc that stays open, since it is read many times a second.
class ProcFile {
 public:
  explicit ProcFile(const std::string& path) : fd_(open_for_reading(path)) {}

  /// Its present contents, valid until the next call; empty where it cannot be read.
  std::string_view read();

 private:
  Fd fd_;
  std::string buffer_;
};

struct ProcessStatus {
  char state = '?';
  pid_t parent = 0;
  uint64_t user_ticks = 0;
  uint64_t system_ticks = 0;
  uint64_t start_ticks = 0;  ///< With the PID, identifies a process.
  uint64_t stack_start = 0;  ///< Changes at exec.
  std::optional<int> cpu;    ///< That it last ran on.
  bool only_forked = false;  ///< It has not called exec.
};

std::optional<ProcessStatus> parse_status(std::string_view stat_file);
std::optional<ProcessStatus> process_status(pid_t pid);
std::vector<pid_t> all_pids();

/// That process and all below it, each parent before its children.
std::vector<pid_t> family_of(pid_t root);
std::vector<ThreadId> threads_of(pid_t pid);

/// The value of a line in /proc/PID/status; empty where there is none.
std::string status_field(pid_t pid, std::string_view name);
std::vector<std::string> process_arguments(pid_t pid);

/// Whether the process holds a device file that only GPU compute opens. Unknown where its descriptors are hidden.
std::optional<bool> holds_gpu(pid_t pid);

/// Whether the CUDA driver made that thread for itself.
bool is_drivers_thread(pid_t pid, ThreadId thread);

/// As `holds_gpu`, but false for a fork that has only inherited the descriptors, as a loader's worker has.
std::optional<bool> has_started_cuda(pid_t pid);

Reading cpus_allowed(pid_t pid);

/// The tightest CPU limit of the process's cgroup and those above it, in cores. `cgroup_file` is /proc/PID/cgroup.
Reading cpu_quota(std::string_view cgroup_file, const std::string& mount = "/sys/fs/cgroup");

/// Measures what a thread uses, or with `thread` 0 a whole process.
class UsageMeter {
 public:
  UsageMeter(pid_t pid, ThreadId thread);

  /// What was used since the call before; nothing on the first call.
  std::optional<Usage> read(Nanos now);

 private:
  ThreadId thread_;
  ProcFile stat_;
  ProcFile schedule_;
  ProcFile io_;
  std::optional<Usage> totals_;
};

}  // namespace gpuwhy
