#pragma once

#include <sys/types.h>

#include <csignal>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "base/os.hpp"
#include "record/signal_inbox.hpp"

namespace gpuwhy {

/// The command could not be started. `status` is what a shell would exit with.
class StartError : public Error {
 public:
  StartError(const std::string& message, int exit_status) : Error(message), status(exit_status) {}
  int status;
};

/// The recorded program, with our terminal, descriptors and signal settings. Signals sent to us are passed on to it,
/// and we stop when it does.
class Child {
 public:
  /// `variables` are "NAME=value" entries to add to its environment. Call before any thread starts.
  Child(const std::vector<std::string>& command, const std::vector<std::string>& variables);

  /// What another image of this process needs, to go on waiting for the program.
  struct Handover {
    pid_t pid;
    int witness;
    int status;  ///< -1 while it runs.
  };

  /// Takes over after exec. Throws `Error` where the program is not our child.
  explicit Child(const Handover& handover);

  /// Also ends the task of `run_in_subprocess`. Safe in a signal handler, as are `wait` and `exit_like_program`.
  Handover hand_over() const;

  pid_t pid() const { return pid_; }

  /// Readable when `handle_signals` has something to do.
  int fd() const { return signals_.fd(); }

  /// Passes signals on, and reaps. True once the program has ended.
  bool handle_signals();
  void wait();

  /// As `waitpid` gives it, once the program has ended.
  std::optional<int> status() const { return status_; }

  /// Runs `task` in a process of its own, so that neither its crash nor its length changes how this one ends. Signals
  /// are passed on meanwhile. It is cut short by a request to stop, or soon after an earlier one. True if it finished.
  bool run_in_subprocess(const std::function<void()>& task);

  /// "exited with status 0", or "was killed by signal 15 (Terminated)".
  std::string ending() const;

  /// The program's exit status. Where a signal killed it, the same signal ends this process here.
  int exit_like_program() const;

 private:
  void start_witness();
  bool reached_the_group(int signal) const;
  void pass_on(SignalInbox::Received received);

  /// Gives the signal that has just stopped the program, or 0.
  int reap();
  void stop_like_program(int signal);

  pid_t pid_ = 0;
  SignalInbox signals_;
  Fd witness_;
  std::optional<int> status_;
  pid_t task_pid_ = 0;
  int task_status_ = 0;
  pid_t waker_ = 0;
  bool terminated_ = false;
  bool passed_a_stop_ = false;
};

}  // namespace gpuwhy
