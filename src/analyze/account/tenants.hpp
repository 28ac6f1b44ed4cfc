#pragma once

#include <set>

#include "analyze/diagnosis.hpp"
#include "analyze/structure/segment.hpp"

namespace gpuwhy {

/// Tells the program's own entries in the driver's list of a GPU's processes from those of others.
class TenantAccount {
 public:
  struct Listed {
    Nanos first = 0;
    ProcessId process{};
    bool in_steady_part = false;
    bool computed = false;  ///< In that part.
    std::optional<uint64_t> peak_bytes;
  };

  explicit TenantAccount(DeviceId device) : device_(device) {}

  void add(const Segment& segment, Interval steady);
  Tenants tenants(const Recording& recording) const;

  /// By the driver's PID.
  const std::map<uint32_t, Listed>& listed() const { return listed_; }

 private:
  std::set<ProcessId> users(const Recording& recording) const;

  DeviceId device_;
  std::map<uint32_t, Listed> listed_;
  std::set<ProcessId> placed_;  ///< Listed on any GPU.
  std::optional<Nanos> first_sample_;
};

}  // namespace gpuwhy
