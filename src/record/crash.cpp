// All but the guard's own members runs in a signal handler, in a process whose memory cannot be trusted.
#include "record/crash.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <charconv>

namespace gpuwhy {
namespace {

Child* guarded = nullptr;
pid_t recorder_pid = 0;
std::atomic<int> first_crash;
std::array<char, 128U << 10U> spare_stack;  ///< For a crash that is an overflow of the main thread's.

/// Appends to a string of fixed size.
struct Text {
  Text& operator<<(std::string_view words) {
    size += words.copy(&bytes[size], bytes.size() - 1 - size);
    return *this;
  }
  Text& operator<<(int number) {
    size = static_cast<size_t>(std::to_chars(&bytes[size], &bytes.back(), number).ptr - bytes.data());
    return *this;
  }
  std::array<char, 160> bytes{};
  size_t size = 0;
};

void say_crashed(int signal) {
  Text line;
  line << "gpuwhy: crashed with signal " << signal
       << ", which is a bug of its own. The recording ends here, and the program is not affected.\n";
  pollfd room{STDERR_FILENO, POLLOUT};
  if (poll(&room, 1, 0) > 0) write_all(STDERR_FILENO, {line.bytes.data(), line.size});
}

// Exec keeps the PID, the children, and the signals that are blocked and pending. It ends the other threads, and closes
// the tracers' sockets, which switches them off.
[[noreturn]] void become_waiter(Child& child) {
  const Child::Handover handover = child.hand_over();
  fcntl(handover.witness, F_SETFD, 0);
  std::array<Text, 3> words;
  execl("/proc/self/exe", "gpuwhy", kWaiterCommand, (words[0] << handover.pid).bytes.data(),
        (words[1] << handover.witness).bytes.data(), (words[2] << handover.status).bytes.data(), nullptr);
  child.wait();
  _exit(child.exit_like_program());
}

void on_crash(int signal) {
  int none = 0;
  first_crash.compare_exchange_strong(none, signal);
  // The main thread must be the one that stays: its end would fire a PR_SET_PDEATHSIG that the program has set.
  if (syscall(SYS_gettid) != recorder_pid) {
    syscall(SYS_tgkill, recorder_pid, recorder_pid, SIGABRT);
    for (;;) pause();
  }
  say_crashed(first_crash);
  become_waiter(*guarded);
}

}  // namespace

CrashGuard::CrashGuard(Child& child) {
  guarded = &child;
  recorder_pid = getpid();
  const stack_t stack{.ss_sp = spare_stack.data(), .ss_size = spare_stack.size()};
  sigaltstack(&stack, nullptr);
  SignalInbox::on_crash(on_crash);
}

CrashGuard::~CrashGuard() { SignalInbox::on_crash(nullptr); }

}  // namespace gpuwhy
