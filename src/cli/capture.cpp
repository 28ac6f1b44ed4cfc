#include <fcntl.h>
#include <fmt/core.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "cli/command.hpp"
#include "cli/live_run.hpp"
#include "cli/output_file.hpp"
#include "cli/record_program.hpp"
#include "cli/terminal.hpp"
#include "cli/verdict.hpp"
#include "format/writer.hpp"
#include "present/json.hpp"
#include "present/text.hpp"
#include "record/journal.hpp"
#include "sample/identity.hpp"
#include "sample/procfs.hpp"

namespace gpuwhy::cli {
namespace {

/// Readable once the user interrupts or the job has ended. Make it before any thread starts.
class EarlyEnd {
 public:
  explicit EarlyEnd(pid_t job) : job_(static_cast<int>(syscall(kOpenPid, job, 0))) {
    sigset_t signals;
    sigemptyset(&signals);
    for (const int signal : {SIGINT, SIGTERM}) sigaddset(&signals, signal);
    signals_ = Fd(signalfd(-1, &signals, SFD_CLOEXEC));
    sigaddset(&signals, SIGTSTP);  // Stopped at the wrong moment, this would keep a thread of the job's stopped too.
    sigprocmask(SIG_BLOCK, &signals, nullptr);
    for (const int source : {signals_.get(), job_.get()}) {
      epoll_event readable{.events = EPOLLIN};
      epoll_ctl(either_.get(), EPOLL_CTL_ADD, source, &readable);
    }
  }

  int fd() const { return either_.get(); }

 private:
  static constexpr long kOpenPid = 434;  // pidfd_open, from Linux 5.3

  Fd job_;
  Fd signals_;
  Fd either_{epoll_create1(EPOLL_CLOEXEC)};
};

/// Where another user's descriptors are hidden, only the process that was named is taken on trust.
std::vector<pid_t> cuda_processes(pid_t root) {
  std::vector<pid_t> pids = family_of(root);
  std::erase_if(pids, [&](pid_t pid) { return pid == getpid() || !has_started_cuda(pid).value_or(pid == root); });
  if (pids.empty())
    throw Error(fmt::format(
        "neither process {} nor any of its children has started CUDA. `gpuwhy watch` lists those that have", root));
  if (std::ranges::all_of(pids, [](pid_t pid) { return process_status(pid).value_or(ProcessStatus{}).state == 'T'; }))
    throw Error(
        fmt::format("process {0} is stopped, as by Ctrl-Z. `fg` or `kill -CONT {0}` lets it go on", pids.front()));
  return pids;
}

class Capture : public Command {
 public:
  Description describe() const override {
    return {"capture", "Trace a job that is already running, and say why its GPU is not busier",
            "gpuwhy capture 12345 --duration 30"};
  }

  void declare(Options& options) override {
    options.argument("PID", pid_, "Of the job, of its launcher, or of `gpuwhy run`");
    options.time("--duration", duration_, "How long; 10s by default");
    options.text("-o,--output", "FILE", output_, "Keep the recording in this file");
    options.flag("--force", overwrite_, "Overwrite FILE if it exists");
    options.value("--trace", "MODE",
                  "auto (the default); full, with no pauses to time CUDA graphs; or off, which only samples",
                  [this](const std::string& name) { options_.trace = parse_trace_mode(name); });
    options.flag("--no-source", options_.no_source, "Leave the text of source lines out of the recording");
    options.flag("--json", json_, "Write one JSON object");
    options.value("--width", "COLUMNS", "Lay the report out for this width; by default, the terminal's",
                  [this](const std::string& given) { style_.width = parse_width(given); });
  }

  int run() override {
    const Nanos duration = duration_.value_or(10 * kSecond);
    if (duration == 0) throw Error("--duration must be more than 0");
    const pid_t pid = parse_integer<pid_t>(pid_).value_or(0);
    if (pid <= 0 || !process_status(pid)) {
      throw Error("there is no process " + pid_ +
                  (pid <= 0 || in_host_pid_namespace()
                       ? ""
                       : " in this container; nvidia-smi may be giving you the host's PID"));
    }
    const Fd recorder = options_.trace != TraceMode::off ? connect_to_run(pid) : Fd();
    recorder ? capture_in_run(recorder, duration) : capture_alone(pid, duration);
    return 0;
  }

 private:
  void announce(Nanos duration) const {
    write_all(STDERR_FILENO, fmt::format("{} for {}.\n", options_.trace == TraceMode::off ? "Sampling" : "Tracing",
                                         format_time(static_cast<double>(duration))));
  }

  void present(const Diagnosed& captured, const std::string& last_line) const {
    const auto& [recording, diagnosis] = captured;
    if (json_) return print(json_report(recording, diagnosis));
    print(text_report(recording, diagnosis, style_, Detail::screen));
    if (!last_line.empty()) print(printable(last_line) + "\n");
  }

  /// The run's own recorder traces, and its file has that time.
  void capture_in_run(const Fd& recorder, Nanos duration) const {
    if (options_.no_source)
      throw Error("that job is under `gpuwhy run`, whose own --no-source decides what is recorded");
    const Fd copy = output_ ? format::create_file(*output_, overwrite_) : Fd();
    announce(duration);
    const auto [path, from] = capture_from_run(recorder, duration);
    const Part part{.from = from, .to = from + duration};
    if (copy && !write_all(copy.get(), format::serialize(load_part(path, part, {}))))
      throw system_error("cannot write " + *output_);
    Diagnosed captured = diagnose_file(path, part);
    // The recording goes on.
    std::erase(captured.diagnosis.notices, Statement("no-end"));
    captured.diagnosis.losses.erase(std::string(name_of(LossKind::last_seconds)));
    present(captured, fmt::format("Again: gpuwhy report {} --from {:.1f} --to {:.1f}", path,
                                  static_cast<double>(from) / kSecond, static_cast<double>(from + duration) / kSecond));
  }

  void capture_alone(pid_t root, Nanos duration) {
    std::vector<pid_t> pids = cuda_processes(root);
    const Fd file = output_ ? format::create_file(*output_, overwrite_) : Fd(memfd_create("capture", MFD_CLOEXEC));
    if (!file) throw system_error("cannot make room for the recording");
    options_.attaches = true;
    options_.duration = options_.budget.opening = duration;
    announce(duration);
    const std::string path = record(root, std::move(pids), file);
    present(diagnose_file(output_ ? path : fmt::format("/proc/self/fd/{}", file.get()), {}),
            output_ ? fmt::format("Recorded to {0}. Timeline: gpuwhy report {0} --html", path) : "");
  }

  std::string record(pid_t root, std::vector<pid_t> pids, const Fd& file) const {
    std::signal(SIGXFSZ, SIG_IGN);
    const EarlyEnd early(root);
    Recorder recorder(Fd(fcntl(file.get(), F_DUPFD_CLOEXEC, 0)), options_);
    recorder.journal().open().recording.add_fact(FactKey::started_by, "capture");
    recorder.journal().open().recording.add_fact(FactKey::began, kAfterStartUp);
    recorder.visit(std::move(pids));
    recorder.start(root);
    recorder.record_until_readable(early.fd());
    const bool has_ended = process_status(root).value_or(ProcessStatus{'Z'}).state == 'Z';
    const std::string failure =
        recorder.finish(has_ended ? "ended during the capture" : std::string(kWentOn), has_ended);
    if (!failure.empty()) say("writing the recording failed, so it stops early: " + failure);
    return output_ ? final_path(recorder.journal().file(), *output_) : "";
  }

  std::string pid_;
  std::optional<Nanos> duration_;
  std::optional<std::string> output_;
  bool overwrite_ = false;
  bool json_ = false;
  TextStyle style_ = style_for(STDOUT_FILENO);
  RecorderOptions options_;
};

}  // namespace

std::unique_ptr<Command> capture_command() { return std::make_unique<Capture>(); }

}  // namespace gpuwhy::cli
