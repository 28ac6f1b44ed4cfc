#pragma once

#include <sys/types.h>

#include <functional>
#include <span>

#include "base/os.hpp"
#include "model/types.hpp"
#include "record/unwinder.hpp"

namespace gpuwhy {

/// Native stacks of a running thread in a process that has no tracer. The kernel takes them, through perf events, and
/// the thread notices nothing. Many machines forbid that, and there are then none.
class RunningStacks {
 public:
  explicit RunningStacks(ThreadId thread);
  RunningStacks(const RunningStacks&) = delete;
  RunningStacks& operator=(const RunningStacks&) = delete;
  ~RunningStacks();

  /// Gives `take` those that have come since the last call.
  void drain(const std::function<void(Nanos time, StackSnapshot snapshot)>& take);

 private:
  Fd event_;
  std::span<char> ring_;  ///< With the kernel's page of counters before it.
};

}  // namespace gpuwhy
