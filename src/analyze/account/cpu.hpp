#pragma once

#include "analyze/diagnosis.hpp"
#include "analyze/structure/segment.hpp"

namespace gpuwhy {

/// The cores that a process may use, by its affinity and its cgroup's quota.
Reading cores_allowed(const Process& process);

/// One process's use of the CPU.
class CpuAccount {
 public:
  void add(const Segment& segment, ProcessId process, Interval time);
  void report(const Recording& recording, ProcessReport& report) const;

 private:
  /// One that calls CUDA.
  struct Caller {
    Used used;
    Nanos waiting = 0;    ///< In calls that only wait: syncs, and launches into a full queue.
    Tally<bool> running;  ///< In those.
  };

  Used process_;
  std::map<ThreadId, Caller> callers_;
  Nanos length_ = 0;
  Nanos traced_ = 0;
};

}  // namespace gpuwhy
