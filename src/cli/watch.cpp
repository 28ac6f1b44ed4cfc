#include <fmt/format.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <ctime>
#include <set>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "cli/background_capture.hpp"
#include "cli/command.hpp"
#include "cli/follower.hpp"
#include "cli/output_file.hpp"
#include "cli/prometheus.hpp"
#include "cli/screen.hpp"
#include "cli/terminal.hpp"
#include "record/gpu_watcher.hpp"

namespace gpuwhy::cli {
namespace {

constexpr Nanos kShortestInterval = 100 * kMillisecond;

/// One read of a GPU's processes takes about 45 µs.
constexpr Nanos kPeakPeriod = 100 * kMillisecond;
constexpr Nanos kFollowedPeakPeriod = 10 * kMillisecond;

/// Without persistence mode, the driver takes seconds to bring up each GPU.
constexpr Nanos kStartTimeout = 60 * kSecond;
constexpr Nanos kSampleTimeout = 5 * kSecond;

struct WatchRequest {
  std::optional<std::string> output;
  bool overwrite = false;
  bool quiet = false;
  bool keep_arguments = false;
  Nanos interval = kSecond;
  std::optional<Nanos> duration;
  std::optional<std::string> address;
  WatchChoices choices;
};

std::string time_stamp(const char* format) {
  const time_t now = time(nullptr);
  tm local{};
  std::array<char, 32> text{};
  return {text.data(), strftime(text.data(), text.size(), format, localtime_r(&now, &local))};
}

/// Before any thread starts, so that all have them blocked.
Fd catch_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM, SIGQUIT, SIGWINCH, SIGTSTP, SIGCONT}) sigaddset(&signals, signal);
  if (struct sigaction hangup{}; sigaction(SIGHUP, nullptr, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
    sigaddset(&signals, SIGHUP);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  for (const int signal : {SIGPIPE, SIGXFSZ, SIGTTOU}) std::signal(signal, SIG_IGN);
  return Fd(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
}

/// The user after `current` among those with a process; after the last, all of them.
std::string next_user(const LiveMachine& machine, const std::string& current) {
  std::set<std::string> users;
  for (const LiveProcess& process : machine.processes) {
    if (!process.ended) users.insert(process.user);
  }
  const auto next = users.upper_bound(current);
  return next != users.end() ? *next : "";
}

class Session {
 public:
  explicit Session(WatchRequest request) : request_(std::move(request)), choices_(request_.choices) {}
  void run();

 private:
  SamplingPlan plan() const;
  bool start();
  void loop();
  void finish();

  /// True if a sample has come. It returns early, too, on a signal or a key.
  bool wait_until(Nanos time);
  void handle_signals();
  void handle_key(const std::string& key);
  void take_samples();
  void print_lines();
  void draw();

  WatchRequest request_;
  WatchChoices& choices_;
  Fd signals_ = catch_signals();
  Fd sampled_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  Journal journal_{Fd()};
  ProcessTree tree_{journal_, request_.keep_arguments};
  std::optional<Follower> follower_;
  GpuWatcher gpus_{journal_, tree_, plan()};
  LiveMachine machine_;
  std::optional<MetricsServer> server_;
  bool wants_screen_ = false;
  std::optional<Screen> screen_;
  std::optional<BackgroundCapture> capture_;
  std::optional<std::string> verdict_;
  size_t notices_said_ = 0;
  bool stopping_ = false;
};

SamplingPlan Session::plan() const {
  const bool follows = choices_.followed.has_value();
  return {.period = follows ? kShortestInterval : request_.interval,
          .naming = follows ? Naming::members : Naming::everyone,
          .peak_period = follows ? kFollowedPeakPeriod : kPeakPeriod,
          .skip_costly_calls = !request_.output && !request_.address,
          .on_sample = [fd = sampled_.get()] { eventfd_write(fd, 1); }};
}

bool Session::wait_until(Nanos time) {
  std::array<pollfd, 3> sources{
      {{sampled_.get(), POLLIN}, {signals_.get(), POLLIN}, {screen_ ? screen_->keyboard() : -1, POLLIN}}};
  const Nanos timeout = std::clamp<Nanos>(time - monotonic_ns(), 0, kStartTimeout);
  poll(sources.data(), sources.size(), static_cast<int>(timeout / kMillisecond) + 1);
  if (sources[2].revents != 0) {
    for (const std::string& key : screen_->read_keys()) handle_key(key);
  }
  if (sources[1].revents != 0) handle_signals();
  if (sources[1].revents != 0 || sources[2].revents != 0) draw();
  eventfd_t count = 0;
  return sources[0].revents != 0 && eventfd_read(sampled_.get(), &count) == 0;
}

void Session::handle_signals() {
  for (signalfd_siginfo info{}; read(signals_.get(), &info, sizeof info) == sizeof info;) {
    switch (info.ssi_signo) {
      case SIGTSTP:
        screen_.reset();
        raise(SIGSTOP);
        break;
      case SIGCONT:
      case SIGWINCH:
        if (screen_) screen_->invalidate();
        break;
      default: stopping_ = true;
    }
  }
}

void Session::handle_key(const std::string& key) {
  const size_t gpus = machine_.gpus.size();
  if (key == "q") stopping_ = true;
  if (key == "c" && verdict_) {
    verdict_.reset();
    choices_.row = 0;
  } else if (key == "c" && !capture_ && choices_.chosen_pid != 0) {
    capture_.emplace(static_cast<pid_t>(choices_.chosen_pid), Screen::size().columns);
  }
  if (key == "s")
    choices_.order = static_cast<ProcessOrder>((static_cast<size_t>(choices_.order) + 1) % std::size(kProcessOrders));
  if (key == "u") choices_.user = next_user(machine_, choices_.user);
  if (key == "l") choices_.links = !choices_.links;
  if (key == "s" || key == "u" || key == "l") choices_.row = 0;
  if (key == "right" || key == "\t") choices_.gpu = (choices_.gpu + 1) % gpus;
  if (key == "left") choices_.gpu = (choices_.gpu + gpus - 1) % gpus;
  if (key == "down" || key == "j") ++choices_.row;
  if ((key == "up" || key == "k") && choices_.row > 0) --choices_.row;
}

void Session::take_samples() {
  journal_.flush([&](const Recording& part) {
    machine_.add(part);
    if (follower_) follower_->add(part);
  });
  if (server_) server_->publish(machine_);
  if (follower_ && !follower_->update()) stopping_ = true;
}

void Session::print_lines() {
  for (; !follower_ && notices_said_ < machine_.notices.size(); ++notices_said_) say(machine_.notices[notices_said_]);
  if (request_.quiet || write_all(STDOUT_FILENO, watch_lines(machine_, choices_, time_stamp("%FT%T")))) return;
  if (errno != EPIPE) say("cannot write to standard output: " + errno_text());
  stopping_ = request_.quiet = true;
}

void Session::draw() {
  // A shell's `fg` sends no signal to a job that runs.
  if (wants_screen_ && !screen_ && Screen::is_available()) screen_.emplace();
  if (!screen_) return;
  const Screen::Size size = Screen::size();
  WatchScreen frame{{style_for(STDOUT_FILENO).color, size.columns}, size.rows, time_stamp("%T"), request_.interval};
  if (const Nanos silence = monotonic_ns() - machine_.time; silence > request_.interval + kSampleTimeout)
    frame.alerts.push_back(fmt::format("These figures are old: the driver has not answered for {}.",
                                       format_time(static_cast<double>(silence))));
  if (auto text = capture_ ? capture_->text() : std::nullopt) {
    verdict_ = fmt::format("PID {}: {}", capture_->job(), *text);
    capture_.reset();
    choices_.row = 0;
  }
  if (capture_) frame.alerts.push_back(fmt::format("Capturing PID {}. The verdict takes about 12 s.", capture_->job()));
  frame.verdict = verdict_;
  if (!journal_.failure().empty()) frame.alerts.push_back("The recording has stopped: " + journal_.failure());
  if (follower_) {
    constexpr size_t kIdleRows = 4;
    if (std::string reason = follower_->why_unlisted(); !reason.empty()) frame.alerts.push_back(std::move(reason));
    frame.idle_lines = follower_->idle_lines(kIdleRows);
  }
  screen_->show(watch_screen(machine_, choices_, frame));
}

/// Nothing is created or overwritten until the driver has given a sample.
bool Session::start() {
  if (choices_.followed) follower_.emplace(static_cast<pid_t>(*choices_.followed), journal_, tree_);
  gpus_.start(0);
  for (const Nanos limit = monotonic_ns() + kStartTimeout; !wait_until(limit);) {
    if (stopping_) return false;
    if (monotonic_ns() > limit) throw Error("the driver does not answer; `sudo dmesg` may say why");
  }
  {
    const auto entry = journal_.open();
    Recording& recording = entry.recording;
    if (recording.samples.empty())
      throw Error((recording.notices.empty() ? "No samples." : recording.text(recording.notices.back().text)) +
                  " `gpuwhy doctor` says more.");
    recording.add_fact(FactKey::source, "gpuwhy " GPUWHY_VERSION);
    recording.add_fact(FactKey::trace, "off");
    recording.add_fact(FactKey::watch, choices_.followed ? std::to_string(*choices_.followed) : "machine");
  }
  if (request_.address) server_.emplace(*request_.address, machine_);
  if (request_.output) journal_.write_to(format::create_file(*request_.output, request_.overwrite), {});
  take_samples();
  if (server_) say("serving " + server_->url());
  wants_screen_ = !request_.quiet && request_.duration != 0 && Screen::is_available();
  return true;
}

void Session::loop() {
  const Nanos end = monotonic_ns() + request_.duration.value_or(kForever);
  const Nanos half_period = plan().period / 2;
  Nanos shown = -kForever;
  for (bool fresh = true;;) {
    const Nanos now = monotonic_ns();
    if (fresh && now + half_period >= shown + request_.interval) {
      shown = now;
      machine_.extend_histories();
      wants_screen_ ? draw() : print_lines();
    } else if (now > machine_.time + request_.interval + kSampleTimeout) {
      draw();
    }
    if (stopping_ || now >= end) return;
    fresh = wait_until(std::min(end, now + request_.interval + kSampleTimeout));
    // The file grows by a chunk a second, however often there is a sample.
    fresh = fresh && monotonic_ns() + half_period >= std::min(machine_.time + kSecond, shown + request_.interval);
    if (fresh) take_samples();
  }
}

void Session::finish() {
  screen_.reset();
  gpus_.stop();
  if (follower_) follower_->stop();
  take_samples();
  journal_.close();
  if (follower_) {
    constexpr size_t kIdleRows = 8;
    const FollowedJob job{follower_->why_unlisted(), follower_->idle_lines(kIdleRows), kFollowedPeakPeriod,
                          follower_->findings()};
    const std::string gap = request_.quiet || wants_screen_ ? "" : "\n";
    write_all(STDOUT_FILENO, gap + followed_summary(machine_, choices_, job, style_for(STDOUT_FILENO)));
  }
  if (!journal_.failure().empty())
    throw Error("writing " + *request_.output + " failed, so it stops early: " + journal_.failure());
  if (request_.output)
    say(fmt::format("recorded to {0}. More: gpuwhy report {0}", final_path(journal_.file(), *request_.output)));
}

void Session::run() {
  if (!start()) return;
  loop();
  finish();
}

ProcessOrder parse_order(const std::string& name) {
  const auto* order = std::ranges::find(kProcessOrders, name);
  if (order == std::end(kProcessOrders))
    throw Error(fmt::format("'{}' is not one of {}", name, fmt::join(kProcessOrders, ", ")));
  return static_cast<ProcessOrder>(order - kProcessOrders);
}

class Watch : public Command {
 public:
  Description describe() const override {
    return {"watch", "Show, record or serve what every GPU and its processes do", "gpuwhy watch --pid 4242"};
  }

  void declare(Options& options) override {
    WatchChoices& choices = request_.choices;
    options.value("--pid", "PID", "Follow a process and its children until they exit, and give their peak memory",
                  [&](const std::string& given) {
                    const auto pid = parse_integer<pid_t>(given);
                    if (pid.value_or(0) <= 0) throw Error("'" + given + "' is not a PID");
                    choices.followed = *pid;
                  });
    options.text("-o,--output", "FILE", request_.output, "Record to this file");
    options.flag("--force", request_.overwrite, "Overwrite FILE if it exists");
    options.time("--duration", request_.duration, "End after this long; 0 prints the figures once");
    options.value("--interval", "TIME", "Time between updates; 1s by default", [this](const std::string& given) {
      request_.interval = parse_time(given);
      if (request_.interval < kShortestInterval) throw Error("it must be at least 100ms");
    });
    options.value("--user", "NAME", "Show only this user's processes",
                  [&](const std::string& given) { choices.user = given; });
    options.value("--sort", "KEY", fmt::format("Order processes by one of {}", fmt::join(kProcessOrders, ", ")),
                  [&](const std::string& given) { choices.order = parse_order(given); });
    options.value("--prometheus", "[HOST:]PORT", "Serve metrics, on loopback unless HOST is given",
                  [this](const std::string& given) { request_.address = parse_listen_address(given); });
    options.flag("--keep-arguments", request_.keep_arguments,
                 "Keep the values in command lines, but for those that look like secrets");
    options.flag("-q,--quiet", request_.quiet, "Show nothing while it runs");
  }

  int run() override {
    Session(request_).run();
    return 0;
  }

 private:
  WatchRequest request_;
};

}  // namespace

std::unique_ptr<Command> watch_command() { return std::make_unique<Watch>(); }

}  // namespace gpuwhy::cli
