#pragma once

#include "analyze/memory.hpp"
#include "analyze/structure/segment.hpp"

namespace gpuwhy {

/// Keeps at most a few thousand levels, however long the recording.
void add_level(std::vector<MemoryLevel>& levels, MemoryLevel level, Interval extent);

/// The rows of one moment.
using Holdings = std::vector<const Holding*>;
Contents contents_of(const Holdings& rows, const StackReader& stacks, const Recording& recording);
std::optional<Pile> pile_in(const Holdings& rows, const StackReader& stacks);

/// The live tensors of one process, from its framework's samples and holdings.
class TensorAccount {
 public:
  explicit TensorAccount(ProcessId process) : process_(process) {}

  void add(const Segment& segment);
  bool has_samples() const { return !pools_.empty(); }

  /// Leaves `report` alone where no framework has told anything.
  void report(const Recording& recording, const StackReader& stacks, MemoryReport& report) const;

 private:
  struct Pool {
    TensorSample at_peak;
    double peak = 0;
    Reading reserved, room, limit;
    Reading reserved_in_replay;  ///< By the end of the recording's events for a replay.
    Nanos replay_ends = -kForever;
    std::vector<MemoryLevel> levels;
  };

  ProcessId process_;
  std::map<std::pair<StringId, DeviceId>, Pool> pools_;
};

}  // namespace gpuwhy
