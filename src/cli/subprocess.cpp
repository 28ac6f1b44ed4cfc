#include "cli/subprocess.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "base/error.hpp"
#include "base/os.hpp"
#include "base/units.hpp"

namespace gpuwhy::cli {
namespace {

constexpr char kAnswered = '+';
constexpr char kThrew = '-';

[[noreturn]] void answer(int fd, const std::function<std::string()>& ask) {
  dup2(STDERR_FILENO, STDOUT_FILENO);  // The toolkit's stubs print a banner.
  try {
    write_all(fd, ask() + kAnswered);
  } catch (const std::exception& error) {
    write_all(fd, std::string(error.what()) + kThrew);
  }
  _exit(0);
}

}  // namespace

std::string ask_in_subprocess(const std::function<std::string()>& ask, Nanos timeout) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw system_error("cannot make a pipe");
  const Fd reading(ends[0]);
  Fd writing(ends[1]);
  const pid_t pid = fork();
  if (pid < 0) throw system_error("cannot start a process");
  if (pid == 0) answer(writing.get(), ask);
  writing = Fd();

  std::string text;
  std::array<char, 4096> block{};
  pollfd waiting{reading.get(), POLLIN};
  for (ssize_t got = 1; got > 0; text.append(block.data(), static_cast<size_t>(std::max<ssize_t>(got, 0)))) {
    if (poll(&waiting, 1, static_cast<int>(timeout / kMillisecond)) == 0) {
      kill(pid, SIGKILL);  // It may be stuck in the kernel, so it is not waited for.
      throw Error("The driver did not answer within " + format_time(static_cast<double>(timeout)) +
                  "; `sudo dmesg` may say why.");
    }
    got = read(reading.get(), block.data(), block.size());
  }
  waitpid(pid, nullptr, 0);
  if (!text.ends_with(kAnswered) && !text.ends_with(kThrew))
    throw Error("The driver's library crashed: reinstall the driver.");
  const bool threw = text.ends_with(kThrew);
  text.pop_back();
  if (threw) throw Error(text);
  return text;
}

}  // namespace gpuwhy::cli
