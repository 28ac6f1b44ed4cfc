#include "record/signal_inbox.hpp"

#include <sys/signalfd.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>

namespace gpuwhy {
namespace {

constexpr std::array kFaults{SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS};

pid_t owner = 0;
std::atomic<void (*)(int)> crash_handler;
std::atomic<uint32_t> sent_faults;  ///< A bit for each of `kFaults` that another process has sent.

void on_fault(int signal, siginfo_t* info, void*) {
  const bool is_owner = getpid() == owner;  // And not a process that was forked from it.
  if (is_owner && (info->si_code == SI_USER || info->si_code == SI_QUEUE) && info->si_pid != owner) {
    const int saved_errno = errno;
    sent_faults |= 1U << signal;
    kill(owner, SIGCHLD);  // Makes the signalfd readable.
    errno = saved_errno;
  } else if (const auto handler = crash_handler.load(); is_owner && handler != nullptr) {
    handler(signal);
  } else {
    raise_default(signal);
  }
}

/// Whether it is about this process's own writes or CPU time.
bool is_own(const signalfd_siginfo& info) {
  const bool counts_cpu_time = info.ssi_signo == SIGXCPU || info.ssi_signo == SIGVTALRM || info.ssi_signo == SIGPROF;
  return static_cast<pid_t>(info.ssi_pid) == getpid() || (counts_cpu_time && info.ssi_code == SI_KERNEL);
}

}  // namespace

// While SIGCHLD is ignored, the kernel discards the statuses of children.
SignalInbox::SignalInbox() : inherited_sigchld_(std::signal(SIGCHLD, SIG_DFL)) {
  sigset_t signals;
  sigfillset(&signals);
  sigprocmask(SIG_BLOCK, &signals, &inherited_mask_);
  for (const int signal : kFaults) sigdelset(&signals, signal);
  fd_ = Fd(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
}

void SignalInbox::restore_inherited() const {
  std::signal(SIGCHLD, inherited_sigchld_);
  sigprocmask(SIG_SETMASK, &inherited_mask_, nullptr);
}

void SignalInbox::catch_faults() {
  owner = getpid();
  struct sigaction action{};
  action.sa_sigaction = on_fault;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
  sigemptyset(&action.sa_mask);
  for (const int signal : kFaults) sigaddset(&action.sa_mask, signal);
  for (const int signal : kFaults) sigaction(signal, &action, nullptr);
  sigprocmask(SIG_UNBLOCK, &action.sa_mask, nullptr);
}

void SignalInbox::on_crash(void (*handler)(int)) { crash_handler = handler; }

std::optional<SignalInbox::Received> SignalInbox::take() const {
  for (signalfd_siginfo info{}; read(fd_.get(), &info, sizeof info) == sizeof info;) {
    if (!is_own(info)) return Received{static_cast<int>(info.ssi_signo), static_cast<pid_t>(info.ssi_pid)};
  }
  for (const int signal : kFaults) {
    if ((sent_faults.fetch_and(~(1U << signal)) & 1U << signal) != 0) return Received{signal, 0};
  }
  return std::nullopt;
}

void raise_default(int signal) {
  std::signal(signal, SIG_DFL);
  sigset_t only;
  sigset_t mask;
  sigemptyset(&only);
  sigaddset(&only, signal);
  raise(signal);  // First, or one that is already pending would stop the process, and this one stop it again.
  sigprocmask(SIG_UNBLOCK, &only, &mask);
  sigprocmask(SIG_SETMASK, &mask, nullptr);
}

}  // namespace gpuwhy
