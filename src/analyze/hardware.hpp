// What a GPU can do, and what a kernel's name says that it uses.
#pragma once

#include <optional>
#include <string>
#include <string_view>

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

enum class MatrixUse : uint8_t {
  none,
  tensor_cores,
  plain_fp32,  ///< A library's matrix product or convolution that is known not to use them.
  unclear,     ///< One by its name, which does not say how it computes.
};

MatrixUse matrix_use(std::string_view kernel);

/// A collective's kernel spends its time waiting for other GPUs, on few multiprocessors by design.
bool is_collective(std::string_view kernel);

/// A kernel's name, cut to what tells it from others.
std::string short_kernel_name(std::string_view symbol);

}  // namespace gpuwhy
