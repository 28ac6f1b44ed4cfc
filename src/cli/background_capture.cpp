#include "cli/background_capture.hpp"

#include <fmt/core.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <vector>

#include "base/error.hpp"

namespace gpuwhy::cli {

BackgroundCapture::BackgroundCapture(pid_t job, size_t columns)
    : job_(job), output_(memfd_create("verdict", MFD_CLOEXEC)) {
  std::vector<std::string> arguments{"gpuwhy", "capture", std::to_string(job), "--width", std::to_string(columns)};
  std::vector<char*> words(arguments.size() + 1);
  for (size_t i = 0; i < arguments.size(); ++i) words[i] = arguments[i].data();
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) posix_spawn_file_actions_adddup2(&files, output_.get(), fd);
  const int error = posix_spawn(&child_, "/proc/self/exe", &files, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&files);
  if (error == 0) return;
  child_ = 0;
  write_all(output_.get(), "Cannot start a process: " + errno_text(error));
}

// On SIGTERM it lets the tracer leave, and removes its socket.
BackgroundCapture::~BackgroundCapture() {
  if (child_ > 0) kill(child_, SIGTERM);
}

std::optional<std::string> BackgroundCapture::text() {
  if (child_ > 0 && waitpid(child_, nullptr, WNOHANG) == 0) return std::nullopt;
  child_ = 0;
  return read_file(fmt::format("/proc/self/fd/{}", output_.get())).value_or("");
}

}  // namespace gpuwhy::cli
