#pragma once

#include "model/events.hpp"
#include "sample/nvml.hpp"

namespace gpuwhy {

/// GPU Performance Monitoring: what the multiprocessors really did, on Hopper and later, with no privileges.
class Gpm {
 public:
  /// Samples under 100 ms apart give SUCCESS and a false 0.
  static constexpr Nanos kShortestSpacing = 120 * kMillisecond;

  /// With `gpu_instance`, of that MIG instance alone.
  Gpm(Nvml& nvml, nvmlDevice_t device, std::optional<unsigned> gpu_instance);
  Gpm(const Gpm&) = delete;
  Gpm& operator=(const Gpm&) = delete;
  ~Gpm();

  bool supported() const { return supported_; }

  /// Adds the means since the last reading to `sample`, unless that was too recent.
  void read(Sample& sample);

 private:
  bool take(nvmlGpmSample_t sample);

  Nvml& nvml_;
  nvmlDevice_t device_;
  std::optional<unsigned> gpu_instance_;
  nvmlGpmSample_t older_ = nullptr;
  nvmlGpmSample_t newer_ = nullptr;
  Nanos older_time_ = 0;
  bool supported_ = false;
};

}  // namespace gpuwhy
