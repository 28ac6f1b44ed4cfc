// What a kernel's name says that it does. Each function demangles the name, so call it once for a name.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace gpuwhy {

enum class MatrixUse : uint8_t {
  none,  ///< No product or convolution, or one in a type that TF32 would not speed up.
  tensor_cores,
  triton,      ///< A product that Triton compiled. It uses them, unless it is asked for exact FP32.
  plain_fp32,  ///< A library's FP32 product or convolution that is known not to use them.
  unclear,     ///< One by its name, which does not say how it computes.
};

MatrixUse matrix_use(std::string_view kernel);

/// A collective's kernel spends its time waiting for other GPUs, on few multiprocessors by design.
bool is_collective(std::string_view kernel);

/// A kernel's name, cut to what tells it from others.
std::string short_kernel_name(std::string_view symbol);

}  // namespace gpuwhy
