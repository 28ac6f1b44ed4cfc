#pragma once

#include <deque>
#include <map>
#include <vector>

#include "analyze/account/home_gpus.hpp"
#include "analyze/diagnosis.hpp"
#include "analyze/structure/host.hpp"
#include "model/stretches.hpp"

namespace gpuwhy {

/// Largest first.
std::vector<LineTotal> totals_of(const Tally<FrameId>& lines);

/// With no trace, finds the lines that run while a GPU idles, by weighing what `Host` says of each moment by the idle
/// share that the driver gives for that time. The driver averages over about 0.2 s: within a shorter loop every line
/// weighs alike, so those that plainly wait for the GPU are left out.
class IdleLines {
 public:
  /// Takes the rows of a recording, or of the next part of a growing one.
  void add(const Recording& recording, const Host& host, Interval time = kAllTime);

  /// Idle nanoseconds by line, largest first. `recording` has the stacks.
  std::vector<LineTotal> lines(const Recording& recording, const StackReader& reader, DeviceId device) const;

 private:
  struct Busy {
    Nanos time;
    double share;
  };

  struct Seen {
    ProcessId process;
    Activity activity;
  };

  DeviceId device_of(const Recording& recording, ProcessId process) const;

  /// False where the sample of the GPU that describes it is still to come.
  bool weigh(const Recording& recording, const Seen& seen);

  HomeGpus homes_;
  std::map<DeviceId, std::deque<Busy>> busy_;
  std::vector<Seen> waiting_;
  std::map<DeviceId, Tally<StackId>> idle_ns_;
};

}  // namespace gpuwhy
