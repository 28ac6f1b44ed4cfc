// Job control must work as if gpuwhy were not between the shell and the program. gpuwhy forwards the signals that it
// gets, stops when the program stops, and exits as it did. Two small processes help. The witness is a member of the
// same process group: if it got a signal too, the whole group did, and forwarding would deliver it twice. The waker
// exists while gpuwhy is stopped, and continues it if the program is continued or killed on its own.
#include "record/child.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <cstring>

#include "base/text.hpp"
#include "sample/procfs.hpp"

namespace gpuwhy {
namespace {

/// Schedulers signal a job's processes one after another, so the witness waits this long for its own copy.
constexpr timespec kWitnessTimeout{0, 50'000'000};
constexpr int kAnswerTimeoutMs = 500;

/// Ending the file can take 5 s, and Docker kills a container 10 s after its SIGTERM.
constexpr int64_t kTaskTimeAfterSigterm = 3'000'000'000;

/// How soon gpuwhy notices that its stopped program has been continued or killed without it.
constexpr int kWakerTickMs = 20;

bool is_ignored(int signal) {
  struct sigaction action{};
  return sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

bool is_pending(int signal) {
  sigset_t pending;
  return sigpending(&pending) == 0 && sigismember(&pending, signal) == 1;
}

/// Hides the name "gpuwhy", or `pkill -f gpuwhy` would reach the witness and look like a signal to the whole group.
void rename_process(std::string_view name) {
  prctl(PR_SET_NAME, std::string(name).c_str());
  const size_t room = read_file("/proc/self/cmdline").value_or("").size();
  if (room == 0) return;
  std::memset(program_invocation_name, 0, room);
  name.copy(program_invocation_name, room - 1);
}

/// Answers whether it, too, has been sent each signal that it is asked about.
[[noreturn]] void be_witness(int socket) {
  rename_process("signal-witness");
  dup2(socket, 0);
  constexpr int kLowDescriptors = 1024;
  for (int fd = 1; fd < kLowDescriptors; ++fd) close(fd);
  for (int signal = 0; read(0, &signal, sizeof signal) == sizeof signal;) {
    sigset_t asked;
    sigemptyset(&asked);
    sigaddset(&asked, signal);
    const char received = sigtimedwait(&asked, nullptr, &kWitnessTimeout) == signal ? 1 : 0;
    if (write(0, &received, 1) != 1) break;
  }
  _exit(0);
}

/// Continues its parent once `program` is no longer stopped; again and again, since the parent may stop only after
/// that.
[[noreturn]] void be_waker(pid_t parent, pid_t program) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  while (getppid() == parent) {
    poll(nullptr, 0, kWakerTickMs);
    if (process_status(program).value_or(ProcessStatus{}).state != 'T') kill(parent, SIGCONT);
  }
  _exit(0);
}

/// What a shell would have made of the word, as a further sentence. No shell reads the command.
std::string hint_for(const std::string& word, int code) {
  const bool is_here = access(word.c_str(), F_OK) == 0;
  if (is_here && word.ends_with(".py")) return ". Put its interpreter first: python " + word;
  if (code != ENOENT) return "";
  if (is_here && !contains(word, "/")) return ". For the file in this folder: ./" + word;
  if (contains(word, " ")) return ". Give a command's words apart, with no quotes around them all";
  return contains(word, "=") ? ". Set variables before `gpuwhy`, or through `env`" : "";
}

}  // namespace

Child::Child(const std::vector<std::string>& command, const std::vector<std::string>& variables) {
  std::vector<char*> arguments(command.size() + 1);
  for (size_t i = 0; i < command.size(); ++i) arguments[i] = const_cast<char*>(command[i].c_str());

  start_witness();

  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw system_error("cannot start " + command[0]);
  const Fd failure(ends[0]);
  Fd report(ends[1]);
  pid_ = fork();
  if (pid_ < 0) throw system_error("cannot start " + command[0]);
  if (pid_ == 0) {
    for (const std::string& variable : variables) putenv(const_cast<char*>(variable.c_str()));
    signals_.restore_inherited();
    execvp(arguments[0], arguments.data());
    const int code = errno;
    write_all(report.get(), {reinterpret_cast<const char*>(&code), sizeof code});
    _exit(1);
  }

  SignalInbox::catch_faults();
  report = Fd();
  if (int code = 0; read(failure.get(), &code, sizeof code) == sizeof code) {
    waitpid(pid_, nullptr, 0);
    throw StartError("cannot run " + command[0] + ": " + errno_text(code) + hint_for(command[0], code),
                     code == ENOENT ? 127 : 126);
  }
}

Child::Child(const Handover& handover) : pid_(handover.pid), witness_(handover.witness) {
  if (handover.status >= 0) status_ = handover.status;
  if (siginfo_t ignored{}; !status_ && waitid(P_PID, pid_, &ignored, WEXITED | WNOHANG | WNOWAIT) != 0)
    throw system_error("cannot wait for process " + std::to_string(pid_));
  SignalInbox::catch_faults();
}

Child::Handover Child::hand_over() const {
  if (task_pid_ > 0) kill(task_pid_, SIGKILL);
  return {pid_, witness_.get(), status_.value_or(-1)};
}

// A signal to the whole process group, as from Ctrl-C or a scheduler, has already reached the program, and passing
// it on would deliver it twice. Nothing in a signal says where it was aimed, so another member of the group is asked.
void Child::start_witness() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) return;
  witness_ = Fd(ends[0]);
  const Fd theirs(ends[1]);
  if (fork() == 0) be_witness(theirs.get());
}

bool Child::reached_the_group(int signal) const {
  pollfd answer{witness_.get(), POLLIN};
  char received = 0;
  return send(witness_.get(), &signal, sizeof signal, MSG_NOSIGNAL) == sizeof signal &&
         TEMP_FAILURE_RETRY(poll(&answer, 1, kAnswerTimeoutMs)) > 0 && read(witness_.get(), &received, 1) == 1 &&
         received != 0;
}

bool Child::handle_signals() {
  // Another thread's crash comes here as SIGABRT. Acting on it in the middle would lose a signal or the status.
  sigset_t crash;
  sigset_t mask;
  sigemptyset(&crash);
  sigaddset(&crash, SIGABRT);
  sigprocmask(SIG_BLOCK, &crash, &mask);
  while (const auto received = signals_.take()) pass_on(*received);
  if (const int stop_signal = reap()) stop_like_program(stop_signal);
  sigprocmask(SIG_SETMASK, &mask, nullptr);
  return status_.has_value();
}

void Child::pass_on(SignalInbox::Received received) {
  const int signal = received.signal;
  if (signal == SIGCHLD || (signal == SIGCONT && waker_ > 0 && received.sender == waker_)) return;
  terminated_ |= signal == SIGTERM;
  const bool ends = signal == SIGTERM || signal == SIGINT || signal == SIGHUP || signal == SIGQUIT;
  if (ends && task_pid_ > 0 && !is_ignored(signal)) kill(task_pid_, SIGKILL);
  if (status_) return;
  const bool has_it = reached_the_group(signal) && getpgid(pid_) == getpgrp();
  // SIGCONT discards a pending stop, also the witness's. So a stop that it has overtaken is dropped here too.
  const bool stops = signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU;
  if (stops && is_pending(SIGCONT)) return;
  // One that was passed on may still have come just after it.
  const bool undoes_our_stop = signal == SIGCONT && std::exchange(passed_a_stop_, false);
  if (has_it && !undoes_our_stop) return;
  passed_a_stop_ |= stops;
  kill(pid_, signal);
}

// As a container's first process, we are also every orphan's parent.
int Child::reap() {
  int stop_signal = 0;
  int status = 0;
  for (pid_t changed = 0; (changed = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
    if (changed == pid_ && !status_) stop_signal = WIFSTOPPED(status) ? WSTOPSIG(status) : 0;
    if (WIFSTOPPED(status)) continue;
    if (changed == pid_ && !status_) status_ = status;
    if (changed != task_pid_) continue;
    task_pid_ = 0;
    task_status_ = status;
  }
  return stop_signal;
}

// A shell takes the terminal back only when its own child has stopped. Its `fg` then continues the whole group, but a
// SIGCONT or SIGKILL to the program alone would leave gpuwhy stopped for ever, so another process watches for that.
void Child::stop_like_program(int signal) {
  const pid_t self = getpid();
  waker_ = fork();
  if (waker_ == 0) be_waker(self, pid_);
  if (waker_ < 0) return;
  raise_default(signal);
  kill(waker_, SIGKILL);
}

void Child::wait() {
  for (pollfd waiting{fd(), POLLIN}; !handle_signals();) poll(&waiting, 1, -1);
}

bool Child::run_in_subprocess(const std::function<void()>& task) {
  handle_signals();
  const int64_t deadline = terminated_ && status_ ? monotonic_ns() + kTaskTimeAfterSigterm : INT64_MAX;
  task_pid_ = fork();
  if (task_pid_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    task();
    _exit(0);
  }
  if (task_pid_ < 0) task();
  constexpr int kTickMs = 100;
  for (pollfd waiting{fd(), POLLIN}; task_pid_ > 0; handle_signals()) {
    if (monotonic_ns() > deadline) kill(task_pid_, SIGKILL);
    poll(&waiting, 1, kTickMs);
  }
  return task_status_ == 0;
}

std::string Child::ending() const {
  const int status = status_.value_or(0);
  if (!WIFSIGNALED(status)) return "exited with status " + std::to_string(WEXITSTATUS(status));
  return "was killed by signal " + std::to_string(WTERMSIG(status)) + " (" + strsignal(WTERMSIG(status)) + ")";
}

int Child::exit_like_program() const {
  const int status = status_.value_or(0);
  if (!WIFSIGNALED(status)) return WEXITSTATUS(status);
  const int signal = WTERMSIG(status);
  const rlimit no_core{};  // Ours would overwrite the program's.
  setrlimit(RLIMIT_CORE, &no_core);
  prctl(PR_SET_DUMPABLE, 0);
  raise_default(signal);
  return 128 + signal;  // A container's first process cannot signal itself.
}

}  // namespace gpuwhy
