#pragma once

#include <vector>

#include "sample/gpu.hpp"
#include "sample/nvml.hpp"

namespace gpuwhy {

/// Hears of the driver's Xid errors from the moment that it is made. The driver keeps no history.
class XidListener {
 public:
  struct Heard {
    size_t gpu;  ///< Its position in `gpus`.
    Reading code;
  };

  XidListener(Nvml& nvml, const std::vector<Gpu>& gpus);
  XidListener(const XidListener&) = delete;
  XidListener& operator=(const XidListener&) = delete;
  ~XidListener();

  bool listening() const { return listening_; }

  /// Those since the last call. It does not wait.
  std::vector<Heard> take();

 private:
  Nvml& nvml_;
  const std::vector<Gpu>& gpus_;
  nvmlEventSet_t set_ = nullptr;
  bool listening_ = false;
};

}  // namespace gpuwhy
