#include "trace/system.hpp"

#include <dirent.h>
#include <fcntl.h>

#include <array>
#include <memory>
#include <string>
#include <string_view>

namespace gpuwhy::trace {
namespace {

bool is_running(int tasks, const std::string& thread) {
  const int fd = openat(tasks, (thread + "/stat").c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return false;
  std::array<char, 64> start{};  // "4242 (a name of up to 15 bytes) R ..."
  const ssize_t size = read(fd, start.data(), start.size());
  close(fd);
  const std::string_view text(start.data(), size > 0 ? static_cast<size_t>(size) : 0);
  return text.substr(text.rfind(')') + 1).starts_with(" R");
}

}  // namespace

bool other_threads_rest() {
  const std::unique_ptr<DIR, int (*)(DIR*)> tasks(opendir("/proc/self/task"), closedir);
  if (!tasks) return false;
  const std::string own = std::to_string(this_thread());
  while (const dirent* task = readdir(tasks.get())) {
    const std::string thread = task->d_name;
    if (thread[0] != '.' && thread != own && is_running(dirfd(tasks.get()), thread)) return false;
  }
  return true;
}

}  // namespace gpuwhy::trace
