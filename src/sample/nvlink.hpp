#pragma once

#include <span>
#include <vector>

#include "sample/gpu.hpp"
#include "sample/nvml.hpp"

namespace gpuwhy {

/// Reads one GPU's NVLinks. It needs no privilege, and neither resets nor configures a counter.
class NvLinks {
 public:
  NvLinks(Nvml& nvml, nvmlDevice_t device);

  Reading count() const { return count_; }

  /// The links that have come up since the last call; on the first, all of them.
  std::vector<NvLinkDescription> describe_new(Nanos now);

  /// Reads the counters, and adds the rates since the last reading to `sample`. `last` makes everything due.
  std::vector<NvLinkSample> read(Sample& sample, bool last);

 private:
  struct Link {
    NvLinkSample latest;
    bool described = false;
  };

  Reading is_active(unsigned link);
  Reading errors(unsigned link);
  NvLinkDescription describe(unsigned link);
  void read_traffic(std::span<NvLinkSample> active);

  Nvml& nvml_;
  nvmlDevice_t device_;
  Reading count_;
  std::vector<Link> links_;
  Nanos health_due_ = 0;
  bool counts_bytes_ = false;
};

}  // namespace gpuwhy
