// A hung kernel never ends, so it is in no trace, and a hang can fall between traced windows. What shows it is a thread
// that stands at one place for far longer than it ever did while it worked.
#pragma once

#include "analyze/job/summary.hpp"
#include "analyze/structure/segment.hpp"

namespace gpuwhy::job {

/// Follows the thread that feeds a GPU.
class StayTracker {
 public:
  /// `activities` come after those given before. `last_work` is when the process's latest operation on `device` ended.
  void add(const Segment& segment, std::span<const Activity> activities, DeviceId device, Nanos last_work);

  /// `end` is that of the recording.
  LastSeen last_seen(const Recording& recording, ProcessId process, Nanos end) const;

 private:
  /// Samples in a row at one place.
  struct Stay {
    Interval time;
    std::pair<StackId, FrameId> place;
    FrameId where{};
    size_t samples = 0;
    Activity typical;  ///< From well inside, since the last can show the signal that ended it.
    Activity later;
    size_t moves_before = 0;
    Nanos longest_before = 0;
    double utilization = 0;  ///< The sum of the GPU's samples after the last work.
    double memory_utilization = 0;
    double readings = 0;
  };

  /// The part after the last work.
  Interval idle(const Stay& stay) const {
    return {std::clamp(last_work_, stay.time.start, stay.time.end), stay.time.end};
  }

  bool is_stuck_throughout(const Recording& recording, ProcessId process, const LastSeen& last) const;

  bool shares_gpu_ = false;  ///< Its readings are then not this process's alone.
  Stay current_;
  Stay long_;  ///< The latest that lasted `limits::kStall`.
  Nanos last_work_ = -kForever;
};

/// The latest sample of each thread.
class ThreadTracker {
 public:
  void add(const Segment& segment);

  /// Those of that process and of its descendants which still lived at `end`, but for the one named.
  std::vector<ThreadPlace> beside(const Recording& recording, Host::Thread feeding, Nanos end) const;

 private:
  struct Seen {
    Nanos time = 0;
    ThreadState state{};
    FrameId where{};
  };

  std::map<Host::Thread, Seen> latest_;
};

}  // namespace gpuwhy::job
