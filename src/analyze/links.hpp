// How a GPU is joined to the host and to other GPUs.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "analyze/samples.hpp"
#include "model/launches.hpp"

namespace gpuwhy {

LinkReport summarize_links(const Recording& recording, const SampleIndex& index, const CallIndex& calls,
                           DeviceId device);

/// Whether NVLink joins the two GPUs, directly or through switches.
bool joined_by_nvlink(const Recording& recording, DeviceId one, DeviceId other);

/// Tells the operations that move data between a GPU and one that NVLink joins it to.
class PeerTraffic {
 public:
  enum class Kind : uint8_t {
    none,
    direct,  ///< A peer-to-peer copy.
    staged,  ///< Half of a peer copy that went through the host, as it does where peer access is not enabled.
    collective,
  };

  PeerTraffic(const Recording& recording, const CallIndex& calls, DeviceId device);
  Kind kind(const Operation& operation) const;

 private:
  bool is_staged(const Operation& operation) const;
  bool collects(const Operation& operation) const;

  const Recording& recording_;
  const CallIndex& calls_;
  std::set<DeviceId> joined_;
  mutable std::map<StringId, bool> collectives_;
  bool peer_stages_ = false;
  bool peer_collects_ = false;
};

/// Tells whether the thread that asked for a copy ran on another NUMA node than the GPU's.
class CopyPlaces {
 public:
  CopyPlaces(const Recording& recording, DeviceId device);
  std::optional<bool> is_far(const Call& call) const;

 private:
  Reading near_;
  std::map<std::pair<ProcessId, ThreadId>, std::vector<const Placement*>> threads_;
};

/// Pageable or pinned, for a copy to or from the host.
inline MemoryKind host_memory_of(const Operation& copy) {
  return copy.direction == Direction::to_device ? copy.source : copy.destination;
}

}  // namespace gpuwhy
