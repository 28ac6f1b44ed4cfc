// Reading one member of a job out of a recording.
#pragma once

#include "analyze/host.hpp"
#include "analyze/job/summary.hpp"

namespace gpuwhy::job {

Place place_of(const Recording& recording, FrameId frame);

/// Tells the stacks in which a thread waits for other ranks, as it does with gloo and MPI.
class RankWaits {
 public:
  explicit RankWaits(const Recording& recording);

  /// Whether a thread that is blocked in that stack waits for them.
  bool when_blocked(StackId stack) const { return at(stack) != Kind::other; }
  bool operator()(const Activity& activity) const;

 private:
  enum class Kind : uint8_t { other, blocks, spins };
  Kind at(StackId stack) const {
    return static_cast<size_t>(stack) < kinds_.size() ? kinds_[static_cast<size_t>(stack)] : Kind::other;
  }

  std::vector<Kind> kinds_;
};

struct MemberEvidence {
  const Recording& recording;
  const Host& host;
  const RankWaits& waits;
  ProcessId process{};
  DeviceId device{};
  const TraceSummary& trace;  ///< Of that device.
  Host::Thread thread;        ///< That launches most.
};

/// A member with only its collectives, on the recording's clock, and the shares of its time.
Member measure(const MemberEvidence& evidence, size_t most_collectives);

/// The same for the time that they cover together. `parts` are in order of time.
Member join(const std::vector<Member>& parts);

}  // namespace gpuwhy::job
