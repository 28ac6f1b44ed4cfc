// Whoever signals gpuwhy means the program, since gpuwhy has the PID that the shell or the scheduler knows. So gpuwhy
// acts on no signal itself, and collects them all for passing on.
//
// Most are blocked and read from a signalfd. Those that also report a crash, such as SIGSEGV, cannot be blocked, as the
// kernel would then kill the process at a real one. They get a handler, which tells the two apart by the sender.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <optional>

#include "base/os.hpp"

namespace gpuwhy {

/// Takes over the process's signals for good.
class SignalInbox {
 public:
  /// Blocks every signal. Call before any thread starts, so that all inherit that.
  SignalInbox();

  /// For a child between fork and exec: puts back the mask and the actions that this process was started with.
  void restore_inherited() const;

  /// Call once the children have been forked, so that they keep the inherited actions.
  static void catch_faults();

  /// What a real crash calls, in the handler. With none, it ends the process.
  static void on_crash(void (*handler)(int signal));

  /// Readable when `take` has something.
  int fd() const { return fd_.get(); }

  struct Received {
    int signal;
    pid_t sender;  ///< 0 for the kernel, or where it is not known.
  };

  /// The next signal, leaving out those that gpuwhy has caused itself, as by writing to a closed pipe.
  std::optional<Received> take() const;

 private:
  sigset_t inherited_mask_{};
  void (*inherited_sigchld_)(int);
  Fd fd_;
};

/// Has `signal` do to this process what it does by default: end it, or stop it until it is continued.
void raise_default(int signal);

}  // namespace gpuwhy
