#include "nvprof/command/run.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "format/reader.hpp"
#include "record/child.hpp"
#include "record/journal.hpp"
#include "record/recorder.hpp"

namespace gpuwhy::cli {
namespace {

/// How often to look for new processes and at the timeout.
constexpr Nanos kTick = 20 * kMillisecond;

/// How long a program that has timed out gets between SIGTERM and SIGKILL.
constexpr Nanos kGrace = 3 * kSecond;

/// A descriptor that is readable when another is, and at every tick.
class Ticker {
 public:
  explicit Ticker(int other)
      : timer_(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)), both_(epoll_create1(EPOLL_CLOEXEC)) {
    for (const int fd : {timer_.get(), other}) {
      epoll_event readable{EPOLLIN};
      if (epoll_ctl(both_.get(), EPOLL_CTL_ADD, fd, &readable) != 0) throw system_error("cannot watch the application");
    }
  }

  /// Starts the next tick.
  int next() const {
    const itimerspec once{.it_value = {0, kTick}};
    timerfd_settime(timer_.get(), 0, &once, nullptr);
    return both_.get();
  }

 private:
  Fd timer_;
  Fd both_;
};

class Session {
 public:
  Session(const NvprofRequest& request, NvprofOutput& output)
      : request_(request), output_(output), file_(memfd_create("recording", MFD_CLOEXEC)) {
    if (!file_) throw system_error("cannot keep a recording in memory");
    recorder_.emplace(
        Fd(fcntl(file_.get(), F_DUPFD_CLOEXEC, 0)),
        RecorderOptions{.trace = TraceMode::full, .all_calls = true, .keep_arguments = request.keep_arguments});
    try {
      child_.emplace(request.command, recorder_->tracer_environment());
    } catch (const StartError& error) {
      throw NvprofError(error.status == 127 ? "application not found: " + request.command[0] : error.what(),
                        NvprofError::not_started);
    }
    output.set_main_process(child_->pid());
  }

  int run() {
    for (const std::string& option : request_.ignored) output_.say("Warning: gpuwhy ignores " + option + ".");
    bool failed = false;
    try {
      record();
      present(read_back());
    } catch (const std::exception& error) {
      output_.say_error(error.what());
      failed = true;
    }
    recorder_.reset();
    child_->wait();
    if (!timed_out_ && child_->status() != 0) {
      report_ending();
      return child_->exit_like_program();
    }
    return failed || output_.failed() ? NvprofError::internal : 0;
  }

 private:
  bool wanted(const Process& process) const { return request_.children || process.pid == child_->pid(); }

  /// Says which processes have initialized CUDA since the last look. The first starts the timeout.
  void announce() {
    std::vector<std::pair<int32_t, std::string>> news;
    {
      const auto entry = recorder_->journal().open();
      for (const ProcessId id : entry.recording.processes.ids()) {
        const Process& process = entry.recording.processes[id];
        if (!wanted(process)) continue;
        if (process.opened_gpu && request_.timeout && deadline_ == kForever) {
          deadline_ = monotonic_ns() + *request_.timeout;
        }
        if (process.tracer_worked && announced_.insert(id).second) {
          news.emplace_back(process.pid, entry.recording.text(process.command));
        }
      }
    }
    for (const auto& [pid, command] : news) {
      output_.say(fmt::format("NVPROF is profiling process {}, command: {}", pid, command), pid);
    }
  }

  void record() {
    const Ticker ticker(child_->fd());
    recorder_->start(child_->pid());
    bool ended = false;
    while (!ended && monotonic_ns() < deadline_ && recorder_->record_until_readable(ticker.next())) {
      ended = child_->handle_signals();
      announce();
    }
    timed_out_ = !ended;
    if (timed_out_) output_.say("Execution timeout, stopping the application...", child_->pid());
    // The tracers hand over what they hold before the program is stopped.
    const std::string failure = recorder_->finish(ended ? child_->ending() : "timed out", ended);
    announce();
    if (timed_out_) stop_program();
    recorder_.reset();
    if (!failure.empty()) output_.say("Warning: The result stops early: " + failure);
  }

  /// The program, and those of its processes that were profiled and still live.
  void send(int signal) {
    const auto entry = recorder_->journal().open();
    kill(child_->pid(), signal);
    for (const ProcessId id : announced_) {
      const Process& process = entry.recording.processes[id];
      if (process.end == 0 && process.pid != child_->pid()) kill(process.pid, signal);
    }
  }

  void stop_program() {
    if (child_->handle_signals()) return;
    send(SIGTERM);
    pollfd waiting{child_->fd(), POLLIN};
    for (const Nanos end = monotonic_ns() + kGrace; monotonic_ns() < end;) {
      poll(&waiting, 1, kTick / kMillisecond);
      if (child_->handle_signals()) return;
    }
    send(SIGKILL);
  }

  Recording read_back() const {
    std::string bytes(static_cast<size_t>(lseek(file_.get(), 0, SEEK_END)), '\0');
    for (size_t done = 0; done < bytes.size();) {
      const ssize_t got = pread(file_.get(), &bytes[done], bytes.size() - done, static_cast<off_t>(done));
      if (got <= 0) throw system_error("cannot read the recording back");
      done += static_cast<size_t>(got);
    }
    return format::read(bytes);
  }

  void present(const Recording& recording) {
    bool unseen_children = false;
    for (const ProcessId id : recording.processes.ids()) {
      const Process& process = recording.processes[id];
      if (!wanted(process)) {
        unseen_children |= process.tracer_worked;
      } else if (process.tracer_worked) {
        output_.present(nvprof::to_profile(recording, id, request_.sensors), process.pid);
      } else {
        warn_of(recording, id, process.pid);
      }
    }
    if (announced_.empty()) {
      warn_of(recording, ProcessId::none, {});
      output_.say("Warning: No profile data collected.");
    }
    if (unseen_children) {
      output_.say("Warning: Child processes are not profiled. Use option --profile-child-processes to profile them.",
                  child_->pid());
    }
  }

  void warn_of(const Recording& recording, ProcessId process, std::optional<int32_t> pid) {
    for (const Notice& notice : recording.notices) {
      if (notice.process == process) output_.say("Warning: " + recording.text(notice.text), pid);
    }
  }

  void report_ending() {
    if (request_.quiet) return;
    const int status = *child_->status();
    output_.say_error(WIFSIGNALED(status) ? fmt::format("Application received signal {}", WTERMSIG(status))
                                          : fmt::format("Application returned non-zero code {}", WEXITSTATUS(status)));
  }

  const NvprofRequest& request_;
  NvprofOutput& output_;
  Fd file_;  ///< In memory, so that no end of ours leaves it behind. It is small beside the profile made from it.
  std::optional<Recorder> recorder_;
  std::optional<Child> child_;
  std::set<ProcessId> announced_;
  Nanos deadline_ = kForever;
  bool timed_out_ = false;
};

}  // namespace

int run_under_nvprof(const NvprofRequest& request, NvprofOutput& output) { return Session(request, output).run(); }

}  // namespace gpuwhy::cli
