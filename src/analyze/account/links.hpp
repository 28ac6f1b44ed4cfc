// How a GPU is joined to the host and to other GPUs.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "analyze/account/nvlink.hpp"
#include "analyze/structure/timeline.hpp"

namespace gpuwhy {

class LinkAccount {
 public:
  explicit LinkAccount(DeviceId device) : device_(device) {}

  /// `timeline` is null where the GPU has no work.
  void add(const Segment& segment, const Timeline* timeline);
  LinkReport report(const Device& gpu) const;
  const NvLinkMeter& nvlinks() const { return meter_; }

 private:
  void add_copies(const Segment& segment);
  void add_peer_traffic(const Timeline& timeline);

  DeviceId device_;
  NvLinkMeter meter_;
  std::map<DeviceId, PeerTotal> peers_;
  std::map<std::tuple<Direction, MemoryKind, double>, Histogram<>> rates_;
  double peer_bytes_ = 0;
  size_t collectives_ = 0;
  size_t loaded_ = 0;  ///< Readings of PCIe under load.
  double generation_ = 0, width_ = 0;
  std::set<ProcessId> copiers_;
  Tally<bool> far_threads_;
  std::map<ProcessId, Tally<bool>> far_memory_;
};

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

  PeerTraffic(const Segment& segment, DeviceId device);
  Kind kind(const Operation& operation) const;

 private:
  bool is_staged(const Operation& operation) const;
  bool collects(const Operation& operation) const;

  const Segment& segment_;
  const Recording& recording_;
  std::set<DeviceId> joined_;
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

inline double rate_of(const Operation& copy) { return ratio(*copy.bytes * kSecond, copy.duration()); }

/// Pageable or pinned, for a copy to or from the host.
inline MemoryKind host_memory_of(const Operation& copy) {
  return copy.direction == Direction::to_device ? copy.source : copy.destination;
}

}  // namespace gpuwhy
