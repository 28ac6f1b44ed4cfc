#pragma once

#include "model/events.hpp"
#include "sample/nvml.hpp"

namespace gpuwhy {

/// GPU Performance Monitoring: what the multiprocessors really did, on Hopper and later, with no privileges.
class Gpm {
 public:
  Gpm(Nvml& nvml, nvmlDevice_t device);
  Gpm(const Gpm&) = delete;
  Gpm& operator=(const Gpm&) = delete;
  ~Gpm();

  bool supported() const { return supported_; }

  /// Adds the means since the last reading to `sample`, unless that was too recent.
  void read(Sample& sample);

 private:
  Nvml& nvml_;
  nvmlDevice_t device_;
  nvmlGpmSample_t older_ = nullptr;
  nvmlGpmSample_t newer_ = nullptr;
  Nanos older_time_ = 0;
  bool supported_ = false;
};

}  // namespace gpuwhy
