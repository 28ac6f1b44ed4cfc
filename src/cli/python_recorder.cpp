// The recorder of `gpuwhy.record()`: it records the process that started it, and outlives it.
//
// Standard input is a socket to that process. Every field on it ends with a NUL. A request is a verb and three
// arguments; a reply is any number of fields and then an empty one. Standard error ends with a NUL and two such
// fields: where the finished file is, and what went wrong.
#include <fmt/core.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <map>

#include "base/error.hpp"
#include "base/text.hpp"
#include "cli/command.hpp"
#include "cli/record_program.hpp"
#include "record/journal.hpp"
#include "record/sources.hpp"
#include "sample/procfs.hpp"

namespace gpuwhy::cli {
namespace {

constexpr Nanos kTick = 100 * kMillisecond;

struct Stop {
  std::string words;
  bool program_has_ended = false;
};

/// One descriptor that is readable when a request or a signal has come, and once a tick.
class Events {
 public:
  /// Call before any thread starts, so that every thread blocks the signals.
  Events() {
    sigset_t stopping;
    sigemptyset(&stopping);
    for (const int signal : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&stopping, signal);
    sigprocmask(SIG_BLOCK, &stopping, nullptr);
    signals_ = Fd(signalfd(-1, &stopping, SFD_CLOEXEC | SFD_NONBLOCK));
    const itimerspec period{{0, kTick}, {0, kTick}};
    timerfd_settime(timer_.get(), 0, &period, nullptr);
    for (const int source : {STDIN_FILENO, signals_.get(), timer_.get()}) {
      epoll_event readable{.events = EPOLLIN};
      if (epoll_ctl(all_.get(), EPOLL_CTL_ADD, source, &readable) != 0) throw system_error("cannot wait for requests");
    }
  }

  int fd() const { return all_.get(); }
  bool take_tick() const { return take<uint64_t>(timer_); }
  bool take_signal() const { return take<signalfd_siginfo>(signals_); }

 private:
  template <class Message>
  static bool take(const Fd& source) {
    Message message{};
    return read(source.get(), &message, sizeof message) > 0;
  }

  Fd all_{epoll_create1(EPOLL_CLOEXEC)};
  Fd timer_{timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)};
  Fd signals_;
};

class Service {
 public:
  Service(Recorder& recorder, pid_t program) : recorder_(recorder), program_(program) {}

  /// Records until it is told to stop, or the program has ended.
  Stop serve(const Events& events);

  /// Gives each frame in a notebook's cell the cell's name and the text of its line.
  void name_cells();

 private:
  using Request = std::array<std::string, 4>;

  std::optional<Stop> receive();
  std::optional<Request> next_request();
  void handle(const Request& request);
  void note_latest_samples();
  std::vector<std::string> latest_samples();

  Recorder& recorder_;
  pid_t program_;
  bool begun_ = false;
  std::string inbox_;
  std::map<StringId, std::string> cell_names_;  ///< By the file name that the cell was compiled with.
  std::map<DeviceId, Sample> latest_;
};

void reply(const std::vector<std::string>& fields) {
  std::string bytes;
  for (const std::string& field : fields) bytes += field + '\0';
  write_all(STDIN_FILENO, bytes + '\0');
}

bool has_ended(pid_t pid) {
  const auto status = process_status(pid);
  return status ? status->state == 'Z' : kill(pid, 0) != 0 && errno == ESRCH;
}

/// Goes on as an orphan. As the program's child, it would make `os.wait()` hang, and be killed with its workers.
void leave_parent() {
  const pid_t pid = fork();
  if (pid < 0) throw system_error("cannot start a process");
  if (pid > 0) _exit(0);
}

Stop Service::serve(const Events& events) {
  for (;;) {
    if (pollfd waiting{events.fd(), POLLIN}; !begun_) poll(&waiting, 1, -1);
    if (begun_) recorder_.record_until_readable(events.fd());
    if (auto ending = receive()) return std::move(*ending);
    if (events.take_signal()) return {"went on after its recorder was told to stop"};
    if (!events.take_tick()) continue;
    // The socket stays open for as long as a process that the program forked holds it.
    if (has_ended(program_)) return {"ended in the middle of the recording", true};
    note_latest_samples();
    name_cells();
  }
}

std::optional<Stop> Service::receive() {
  std::array<char, 1U << 16U> block{};
  const ssize_t got = recv(STDIN_FILENO, block.data(), block.size(), MSG_DONTWAIT);
  if (got < 0 && (errno == EAGAIN || errno == EINTR)) return std::nullopt;
  if (got <= 0) return Stop{"ended in the middle of the recording", true};
  inbox_.append(block.data(), static_cast<size_t>(got));
  while (const auto request = next_request()) {
    if ((*request)[0] == "stop") return Stop{(*request)[1]};
    handle(*request);
  }
  return std::nullopt;
}

std::optional<Service::Request> Service::next_request() {
  Request request;
  size_t start = 0;
  for (std::string& field : request) {
    const size_t end = inbox_.find('\0', start);
    if (end == std::string::npos) return std::nullopt;
    field = inbox_.substr(start, end - start);
    start = end + 1;
  }
  inbox_.erase(0, start);
  return request;
}

void Service::handle(const Request& request) {
  const auto& [verb, first, second, third] = request;
  Journal& journal = recorder_.journal();
  if (verb == "pid") {
    reply({std::to_string(getpid())});
  } else if (verb == "begin") {
    journal.open().recording.anchors = {{monotonic_ns(), wall_clock_ns()}};  // Loading the tracer is not its time.
    // Only now has the program allowed us to read its memory, which takes our PID.
    recorder_.start(program_);
    begun_ = true;
    reply({});
  } else if (verb == "environment") {
    reply(recorder_.tracer_environment());
  } else if (verb == "cell") {
    recorder_.sources().provide(first, third);
    cell_names_[journal.open().string(first)] = second;
  } else if (verb == "fact" && begun_) {
    auto entry = journal.open();
    entry.recording.add_fact(first, second, entry.recording.processes.ids().front(), monotonic_ns());
  } else if (verb == "untraced") {
    recorder_.note_untraced(first);
  } else if (verb == "flush") {
    journal.flush();
    reply({journal.file().path()});
  } else if (verb == "latest") {
    reply(latest_samples());
  }
}

// A cell's name may come after its frames were sampled, so they are renamed where they stand.
void Service::name_cells() {
  if (cell_names_.empty()) return;
  auto entry = recorder_.journal().open();
  for (const FrameId id : entry.recording.frames.ids()) {
    const auto cell = cell_names_.find(entry.recording.frames[id].file);
    if (cell == cell_names_.end()) continue;
    Frame& frame = entry.recording.frames.edit(id);
    frame.source = entry.string(recorder_.sources().line(entry.recording.text(frame.file), frame.line));
    frame.file = entry.string(cell->second);
    frame.user = true;
  }
}

void Service::note_latest_samples() {
  auto entry = recorder_.journal().open();
  for (const Sample& sample : entry.recording.samples) latest_[sample.device] = sample;
}

/// For each GPU, "index utilization_pct memory_used_bytes memory_bytes", with nan for what is unknown.
std::vector<std::string> Service::latest_samples() {
  note_latest_samples();
  auto entry = recorder_.journal().open();
  std::vector<std::string> lines;
  for (const auto& [id, sample] : latest_) {
    const Device& device = entry.recording.devices[id];
    if (device.mig_instance >= 0) continue;
    lines.push_back(fmt::format("{} {} {} {}", device.index, *sample.utilization_pct, *sample.memory_used_bytes,
                                *device.memory_bytes));
  }
  return lines;
}

class PythonRecorder : public Command {
 public:
  Description describe() const override {
    return {.name = "python-recorder",
            .summary = "Record the calling process; the Python package starts this",
            .example = "python -c 'import gpuwhy; gpuwhy.start()'",
            .hidden = true};
  }

  void declare(Options& options) override {
    options.argument("FD", file_, "The descriptor of the file to write");
    options.value("--trace", "MODE", "As for `gpuwhy run`",
                  [this](const std::string& name) { options_.trace = parse_trace_mode(name); });
    options.flag("--no-source", options_.no_source, "As for `gpuwhy run`");
    options.flag("--keep-arguments", options_.keep_arguments, "As for `gpuwhy run`");
    options.time("--interval", interval_, "As for `gpuwhy run`");
  }

  int run() override {
    ucred parent{};
    socklen_t size = sizeof parent;
    const auto file = parse_integer<int>(file_);
    if (!file || getsockopt(STDIN_FILENO, SOL_SOCKET, SO_PEERCRED, &parent, &size) != 0)
      throw Error("this command is for the Python package: use gpuwhy.record() there, or `gpuwhy run`");
    leave_parent();
    std::signal(SIGPIPE, SIG_IGN);
    std::signal(SIGXFSZ, SIG_IGN);
    const Events events;

    options_.attaches = true;
    options_.sample_period = interval_.value_or(options_.sample_period);
    Recorder recorder(Fd(*file), options_);
    recorder.journal().open().recording.add_fact(FactKey::started_by, "python");
    Service service(recorder, parent.pid);
    const Stop ending = service.serve(events);
    service.name_cells();
    const std::string failure = recorder.finish(ending.words, ending.program_has_ended);
    const std::string problem = failure.empty() ? "" : "writing the recording failed, so it stops early: " + failure;
    write_all(STDERR_FILENO, '\0' + recorder.journal().file().path() + '\0' + problem + '\0');
    return 0;
  }

 private:
  std::string file_;
  RecorderOptions options_;
  std::optional<Nanos> interval_;
};

}  // namespace

std::unique_ptr<Command> python_recorder_command() { return std::make_unique<PythonRecorder>(); }

}  // namespace gpuwhy::cli
