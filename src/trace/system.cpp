#include "trace/system.hpp"

#include <dirent.h>
#include <fcntl.h>

#include <algorithm>
#include <array>
#include <memory>
#include <string_view>

namespace gpuwhy::trace {
namespace {

bool is_running(const std::string& thread) {
  const int fd = open(("/proc/self/task/" + thread + "/stat").c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return false;
  std::array<char, 64> start{};  // "4242 (a name of up to 15 bytes) R ..."
  const ssize_t size = read(fd, start.data(), start.size());
  close(fd);
  const std::string_view text(start.data(), size > 0 ? static_cast<size_t>(size) : 0);
  return text.substr(text.rfind(')') + 1).starts_with(" R");
}

}  // namespace

std::set<std::string> list_threads() {
  std::set<std::string> threads;
  const std::unique_ptr<DIR, int (*)(DIR*)> tasks(opendir("/proc/self/task"), closedir);
  while (const dirent* task = tasks ? readdir(tasks.get()) : nullptr) {
    if (task->d_name[0] != '.') threads.emplace(task->d_name);
  }
  return threads;
}

bool other_threads_rest() {
  std::set<std::string> threads = list_threads();
  return threads.erase(std::to_string(this_thread())) == 1 && std::ranges::none_of(threads, is_running);
}

}  // namespace gpuwhy::trace
