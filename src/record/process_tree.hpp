#pragma once

#include <map>
#include <mutex>
#include <set>
#include <vector>

#include "record/journal.hpp"
#include "sample/procfs.hpp"

namespace gpuwhy {

/// The recorded program and its descendants, each with its row in the recording. Shared by threads.
class ProcessTree {
 public:
  struct Member {
    pid_t pid;
    ProcessId id;
  };

  /// `keep_arguments` is as for `recorded_command`.
  explicit ProcessTree(Journal& journal, bool keep_arguments = false)
      : journal_(journal), keep_arguments_(keep_arguments) {}

  /// The row of what `pid` now runs, which is added if it is new or has called exec.
  ProcessId identify(pid_t pid);

  /// Its row if it is a member, else none.
  ProcessId find(pid_t pid);

  /// Looks for new descendants and for members that have ended, and returns the living.
  std::vector<Member> scan();

  /// Notes that a member has ended.
  void remove(pid_t pid);

  /// Has each process's environment checked for these "NAME=value" entries. Call before any other member.
  void expect_environment(std::vector<std::string> needed) { needed_ = std::move(needed); }

  /// What `environment_obstacle` has said of them.
  std::map<ProcessId, std::string> obstacles();

 private:
  struct Known {
    ProcessId id{};
    uint64_t start_ticks = 0;
    uint64_t stack_start = 0;
    bool opened_gpu = false;
    bool examined = false;
  };

  Known& identify_locked(pid_t pid, const ProcessStatus& status);
  void examine(pid_t pid, Known& known);
  void adopt_descendants();
  void end(const Known& known);

  Journal& journal_;
  bool keep_arguments_;
  std::mutex mutex_;
  std::map<pid_t, Known> members_;
  std::set<pid_t> non_members_;
  std::vector<std::string> needed_;
  std::map<ProcessId, std::string> obstacles_;
};

}  // namespace gpuwhy
