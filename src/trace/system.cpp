#include "trace/system.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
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

bool copy_own_memory(uint64_t address, void* out, size_t size) {
  if (const ssize_t got = read_own_memory(address, out, size); got >= 0 || errno == EFAULT)
    return got == static_cast<ssize_t>(size);
  const uint64_t offset = address % static_cast<uint64_t>(getpagesize());
  auto* page = reinterpret_cast<char*>(address - offset);       // NOLINT(performance-no-int-to-ptr)
  if (msync(page, offset + size, MS_ASYNC) != 0) return false;  // It only asks whether that is mapped.
  std::memcpy(out, page + offset, size);
  return true;
}

std::set<std::string> list_threads() {
  std::set<std::string> threads;
  const std::unique_ptr<DIR, int (*)(DIR*)> tasks(opendir("/proc/self/task"), closedir);
  while (const dirent* task = tasks ? readdir(tasks.get()) : nullptr) {
    if (task->d_name[0] != '.') threads.emplace(task->d_name);
  }
  return threads;
}

bool await_rest() {
  constexpr int kTries = 20;
  for (int tried = 0; tried < kTries; ++tried, usleep(500)) {
    std::set<std::string> threads = list_threads();
    if (threads.erase(std::to_string(this_thread())) == 1 && std::ranges::none_of(threads, is_running)) return true;
  }
  return false;
}

}  // namespace gpuwhy::trace
