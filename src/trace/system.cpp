#include "trace/system.hpp"

#include <dirent.h>
#include <fcntl.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <string>
#include <string_view>

#include "trace/clock.hpp"

namespace gpuwhy::trace {
namespace {

/// The start of one of a thread's files in /proc.
std::string read_of(uint32_t thread, const char* file, size_t most) {
  const int fd = open(("/proc/self/task/" + std::to_string(thread) + "/" + file).c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return {};
  std::string text(most, '\0');
  text.resize(static_cast<size_t>(std::max<ssize_t>(read(fd, text.data(), most), 0)));
  close(fd);
  return text;
}

}  // namespace

bool is_busy(uint32_t thread) {
  const std::string text = read_of(thread, "stat", 64);  // "4242 (a name of up to 15 bytes) R ..."
  const std::string state = text.substr(text.rfind(')') + 1, 2);
  return state == " R" || state == " D";
}

void await_rest(int64_t patience) {
  constexpr useconds_t kPollMicroseconds = 200;
  const int64_t deadline = now() + patience;
  std::vector<uint32_t> threads = list_threads();
  std::erase(threads, this_thread());
  for (;; usleep(kPollMicroseconds)) {
    std::erase_if(threads, [](uint32_t thread) { return !is_busy(thread); });
    if (threads.empty() || now() > deadline) return;
  }
}

bool blocks_signal(uint32_t thread, int signal) {
  constexpr std::string_view kField = "\nSigBlk:";
  const std::string text = read_of(thread, "status", 8192);
  const size_t at = text.find(kField);
  return at != std::string::npos && (std::strtoull(&text[at + kField.size()], nullptr, 16) >> (signal - 1) & 1U) != 0;
}

std::vector<uint32_t> list_threads() {
  std::vector<uint32_t> threads;
  const std::unique_ptr<DIR, int (*)(DIR*)> tasks(opendir("/proc/self/task"), closedir);
  while (const dirent* task = tasks ? readdir(tasks.get()) : nullptr) {
    if (task->d_name[0] != '.') threads.push_back(static_cast<uint32_t>(std::strtoul(task->d_name, nullptr, 10)));
  }
  std::ranges::sort(threads);
  return threads;
}

}  // namespace gpuwhy::trace
