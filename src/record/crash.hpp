#pragma once

#include "record/child.hpp"

namespace gpuwhy {

/// The hidden command that a crashed gpuwhy becomes. Its arguments are the members of `Child::Handover`, in order.
constexpr const char* kWaiterCommand = "wait-for-program";

/// While this lives, a crash of gpuwhy's own ends only the recording: the process says so, and starts afresh as a plain
/// waiter for `child`. Make it in the main thread, after the program has started.
class CrashGuard {
 public:
  explicit CrashGuard(Child& child);
  CrashGuard(const CrashGuard&) = delete;
  CrashGuard& operator=(const CrashGuard&) = delete;
  ~CrashGuard();
};

}  // namespace gpuwhy
