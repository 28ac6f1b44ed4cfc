// What a GPU can do.
#pragma once

#include <optional>

#include "model/recording.hpp"

namespace gpuwhy {

/// What one PCIe link carries each way, in bytes a second, before protocol overhead.
Reading pcie_capacity(Reading generation, Reading width);

/// The rate at which a large pinned copy would move, in bytes a second: as seen in the recording, or else as the link
/// allows, or else as is usual for a GPU of that age.
double pinned_copy_rate(const Recording& recording, DeviceId device, Direction direction);

struct TensorCores {
  double speedup = 0;  ///< Of a large fp32 matrix product that is moved to them.
  bool tf32 = false;   ///< They have TF32, and it gives that speed-up.
  bool bf16 = false;
};

/// Nothing for a GPU without them, or of an unknown kind.
std::optional<TensorCores> tensor_cores(const Recording& recording, DeviceId device);

}  // namespace gpuwhy
