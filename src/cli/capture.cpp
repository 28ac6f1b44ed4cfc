#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <filesystem>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "cli/command.hpp"
#include "cli/terminal.hpp"
#include "cli/verdict.hpp"
#include "present/json.hpp"
#include "present/text.hpp"
#include "sample/procfs.hpp"
#include "trace/wire.hpp"

namespace gpuwhy::cli {
namespace {

/// A recorder holds its socket's folder open. Going through /proc also reaches one in a container.
Fd connect_to(pid_t recorder) {
  std::error_code error;
  for (std::filesystem::directory_iterator entry(proc_path(recorder, "fd"), error);
       !error && entry != decltype(entry)(); entry.increment(error)) {
    if (!base_name(read_link(entry->path()).value_or("")).starts_with("gpuwhy-")) continue;
    sockaddr_un address{.sun_family = AF_UNIX};
    (entry->path() / "socket").string().copy(address.sun_path, sizeof address.sun_path - 1);
    Fd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (connect(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0) return fd;
  }
  return {};
}

class Capture : public Command {
 public:
  Description describe() const override {
    return {"capture", "Have a live `gpuwhy run` trace in full for a while, and give the verdict on that time",
            "gpuwhy capture 12345 --duration 30"};
  }

  void declare(Options& options) override {
    options.argument("PID", pid_, "Of `gpuwhy run`, or of any process under it");
    options.time("--duration", duration_, "How long; 10s by default");
    options.flag("--json", json_, "Write one JSON object");
  }

  int run() override {
    const Nanos duration = duration_.value_or(10 * kSecond);
    if (duration == 0) throw Error("--duration must be more than 0");
    const Fd link = find_recorder();
    std::string bytes;
    wire::append(bytes, wire::Capture{duration, wire::kVersion});
    send(link.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    write_all(STDERR_FILENO, "Tracing for " + format_time(static_cast<double>(duration)) + ".\n");

    bytes.clear();
    std::array<char, 4096> block{};
    for (ssize_t got = 0; (got = read(link.get(), block.data(), block.size())) > 0;)
      bytes.append(block.data(), static_cast<size_t>(got));
    std::string_view rest = bytes;
    auto envelope = wire::take(rest).value_or(wire::Envelope{});
    const auto answer = envelope.open<wire::Capturing>();
    if (!answer) throw Error("the recorder refused: it is ending, or is another version of gpuwhy");

    const std::string path(envelope.body);
    auto [recording, diagnosis] = diagnose_file(path, {.from = answer->from, .to = answer->from + duration});
    // The recording goes on.
    std::erase(diagnosis.notices, Statement("no-end"));
    diagnosis.losses.erase(std::string(name_of(LossKind::last_seconds)));
    if (json_) {
      print(json_report(recording, diagnosis));
      return 0;
    }
    print(text_report(recording, diagnosis, style_for(STDOUT_FILENO), Detail::screen));
    print(printable(fmt::format("Again: gpuwhy report {} --from {:.1f} --to {:.1f}", path,
                                static_cast<double>(answer->from) / kSecond,
                                static_cast<double>(answer->from + duration) / kSecond)) +
          "\n");
    return 0;
  }

 private:
  Fd find_recorder() const {
    pid_t pid = parse_integer<pid_t>(pid_).value_or(0);
    if (pid <= 0 || !process_status(pid)) throw Error("there is no process " + pid_);
    for (; pid > 0; pid = process_status(pid).value_or(ProcessStatus{}).parent) {
      if (Fd link = connect_to(pid)) return link;
    }
    throw Error(fmt::format(
        "process {0} is not under a `gpuwhy run` of yours that traces. `gpuwhy watch --pid {0}` samples any process",
        pid_));
  }

  std::string pid_;
  std::optional<Nanos> duration_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> capture_command() { return std::make_unique<Capture>(); }

}  // namespace gpuwhy::cli
