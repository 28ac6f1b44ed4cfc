// Decides whether a thread can be borrowed where it stands: it must hold none of the locks of the C library, the loader
// or the allocator, and what it waits for must come out the same when the wait begins again.
//
// Those locks are held only inside those libraries, or in code that they call back. So the stack is unwound to its end,
// and may have their frames only where the thread began, and in the wrapper of a plain wait.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "record/unwinder.hpp"
#include "sample/modules.hpp"
#include "sample/waits.hpp"

namespace gpuwhy::inject {

bool is_c_library(std::string_view path);

class SafePoints {
 public:
  explicit SafePoints(pid_t pid);

  /// `wait` is the system call that the thread is blocked in, if any. `at` needs none of the stack's bytes.
  bool is_safe(StackSnapshot at, const std::optional<Blocked>& wait, size_t stack_needed);

 private:
  bool is_plain_wait(const Blocked& wait) const;
  bool has_locks(std::string_view path);

  pid_t pid_;
  RemoteMemory memory_;
  std::vector<Mapping> mappings_;
  std::vector<Module> modules_;
  Unwinder unwinder_;
  std::map<std::string, bool, std::less<>> has_locks_;
};

}  // namespace gpuwhy::inject
