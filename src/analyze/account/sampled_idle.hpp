// With no trace, bounds on the idle time that each cause of the host's has, from samples alone.
//
// The driver averages utilization over longer than most steps, so samples do not say which part of a step left the GPU
// idle. They do say, for each half second, how long it idled and how the feeding thread spent the time. A cause can
// have had no more of the idle time than it took. It must have had at least what is left when all else that the thread
// did, but for waiting on the GPU, is taken to have been idle too.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "analyze/structure/segment.hpp"

namespace gpuwhy {

/// One GPU in one segment.
struct SampledIdle {
  struct Bounds {
    double least = 0, most = 0;
  };

  /// A sample of the feeding thread, weighed by the idle time around it.
  struct Piece {
    const Activity* activity;
    Cause cause;
    double idle;
  };

  const Segment& segment;
  Host::Thread thread;
  Interval time;
  double judged_ns = 0;
  double idle_ns = 0;
  std::map<Cause, Bounds> bounds;
  std::vector<Piece> pieces;
};

/// Nothing where the samples do not tell which thread of those processes feeds the GPU, or the GPU never worked.
/// Outside `held`, the GPU's work is not theirs.
std::optional<SampledIdle> sample_idle(const Segment& segment, DeviceId device, const std::set<ProcessId>& processes,
                                       Interval held);

/// From outside, a thread that spins inside the driver looks like one at work. This goes by the words of its line.
bool waits_for_gpu(const Recording& recording, StackId stack);

}  // namespace gpuwhy
