#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "model/events.hpp"
#include "sample/memory.hpp"

namespace gpuwhy {

/// A thread that is not running, from /proc/PID/task/TID/syscall.
struct Blocked {
  long number = -1;  ///< Of the system call; -1 outside one.
  std::array<uint64_t, 6> arguments{};
  Address sp = 0;
  Address pc = 0;
};

std::optional<Blocked> parse_blocked(std::string_view syscall_file);

/// Tells what a process's blocked threads wait for, from their system calls and the descriptors that those name.
class WaitClassifier {
 public:
  explicit WaitClassifier(pid_t pid) : pid_(pid), memory_(pid) {}

  ThreadState classify(const Blocked& blocked, Nanos now);

 private:
  ThreadState descriptor(uint64_t fd, bool writing, Nanos now);
  ThreadState any_of(const std::vector<uint64_t>& descriptors, Nanos now);
  ThreadState socket(uint64_t inode, Nanos now);
  std::vector<uint64_t> polled(const Blocked& blocked) const;
  std::vector<uint64_t> selected(const Blocked& blocked) const;
  std::vector<uint64_t> registered(uint64_t epoll) const;
  void read_sockets();

  pid_t pid_;
  RemoteMemory memory_;
  std::unordered_map<uint64_t, ThreadState> sockets_;
  Nanos sockets_due_ = 0;
};

}  // namespace gpuwhy
