#include "cli/live_run.hpp"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <filesystem>

#include "base/error.hpp"
#include "base/text.hpp"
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

}  // namespace

Fd connect_to_run(pid_t pid) {
  for (; pid > 0; pid = process_status(pid).value_or(ProcessStatus{}).parent) {
    if (Fd link = connect_to(pid)) return link;
  }
  return {};
}

CapturedTime capture_from_run(const Fd& recorder, Nanos duration) {
  std::string bytes;
  wire::append(bytes, wire::Capture{duration, wire::kVersion});
  send(recorder.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);

  bytes.clear();
  std::array<char, 4096> block{};
  for (ssize_t got = 0; (got = read(recorder.get(), block.data(), block.size())) > 0;)
    bytes.append(block.data(), static_cast<size_t>(got));
  std::string_view rest = bytes;
  auto envelope = wire::take(rest).value_or(wire::Envelope{});
  const auto answer = envelope.open<wire::Capturing>();
  if (!answer) throw Error("the recorder refused: it is ending, or is another version of gpuwhy");
  return {std::string(envelope.body), answer->from};
}

}  // namespace gpuwhy::cli
