#include "analyze/hardware.hpp"

#include <cctype>

#include "analyze/statistics.hpp"
#include "analyze/thresholds.hpp"
#include "base/text.hpp"

namespace gpuwhy {
namespace {

/// In a framework's generic kernel, the template argument that names the operation.
std::string functor_in(std::string_view name) {
  constexpr std::string_view kGeneric[] = {
      "BinaryFunctor",  "AUnaryFunctor",   "BUnaryFunctor",          "ReduceOp",
      "func_wrapper_t", "gpu_kernel_impl", "gpu_kernel_impl_nocast", "TensorListMetadata"};
  for (const std::string_view word : split(name.substr(std::min(name.find('<'), name.size())), "<>():,& *")) {
    const bool telling = contains_any(word, {"unctor", "_kernel", "Ops", "cutlass_", "launch_"});
    if (telling && std::ranges::find(kGeneric, word) == std::end(kGeneric)) return std::string(word);
  }
  return {};
}

}  // namespace

Reading pcie_capacity(Reading generation, Reading width) {
  constexpr double kLaneBytesPerSecond[] = {0.25e9, 0.5e9, 0.985e9, 1.969e9, 3.938e9, 7.563e9};
  if (!generation || *generation < 1 || *generation > std::size(kLaneBytesPerSecond) || width.value_or(0) <= 0)
    return {};
  return kLaneBytesPerSecond[static_cast<size_t>(*generation) - 1] * *width;
}

double pinned_copy_rate(const Recording& recording, DeviceId device, Direction direction) {
  constexpr double kLargeBytes = 4 << 20;
  std::vector<double> seen;
  for (const Operation& operation : recording.operations) {
    const bool pinned = operation.source == MemoryKind::pinned || operation.destination == MemoryKind::pinned;
    if (operation.device == device && operation.direction == direction && pinned &&
        operation.bytes.value_or(0) >= kLargeBytes) {
      seen.push_back(ratio(*operation.bytes * kSecond, operation.duration()));
    }
  }
  if (const double rate = median(seen); rate > 0) return rate;

  const Device& gpu = recording.devices[device];
  const double age = gpu.compute_capability.value_or(0);
  const Reading usual = pcie_capacity(age >= 9 ? 5 : age >= 8 ? 4 : 3, 16);
  return pcie_capacity(gpu.max_pcie_generation, gpu.max_pcie_width).value_or(*usual) * limits::kLinkEfficiency;
}

std::optional<TensorCores> tensor_cores(const Recording& recording, DeviceId device) {
  // Four fifths or less of the ratio of the data sheets' peaks. On an H100, whose peaks give 7.4, TF32 measures 7.
  const double capability = recording.devices[device].compute_capability.value_or(0);
  const bool data_centre = capability == 8.0 || (capability >= 9 && capability < 11);
  if (capability < 7 || contains_any(recording.text(recording.devices[device].name), {"GTX 16", "MX4", "MX5"}))
    return std::nullopt;
  if (capability < 8) return TensorCores{.speedup = 5};
  return data_centre ? TensorCores{7, true, true} : TensorCores{.speedup = 3, .bf16 = true};
}

MatrixUse matrix_use(std::string_view kernel) {
  const std::string name = lower_case(kernel);
  if (contains_any(name, {"gemv", "depthwise", "dgemm", "zgemm", "f64", "convert", "splitkreduce"}))
    return MatrixUse::none;
  if (contains_any(name, {"tensorop", "wmma", "hmma", "imma", "gmma", "nvjet", "884", "1688", "16816", "tf32", "flash",
                          "fmha"}) &&
      contains_any(name, {"gemm", "nvjet", "cudnn", "cutlass", "xmma", "flash", "fmha"})) {
    return MatrixUse::tensor_cores;
  }
  if (contains_any(name, {"_ffma", "simt", "sgemm", "scudnn", "gemm_cf32", "winograd_nonfused", "grad_alg0_engine",
                          "dgrad_engine"})) {
    return MatrixUse::plain_fp32;
  }
  if (contains(name, "xmma")) return contains(name, "f32f32_f32f32") ? MatrixUse::plain_fp32 : MatrixUse::tensor_cores;
  return contains_any(name, {"gemm", "matmul", "matrixmul", "conv2d", "convolve"}) ? MatrixUse::unclear
                                                                                   : MatrixUse::none;
}

bool is_collective(std::string_view kernel) { return contains(kernel, "nccl") && demangle(kernel).starts_with("nccl"); }

std::string short_kernel_name(std::string_view symbol) {
  const std::string name = demangle(symbol);
  std::string bare = bare_function_name(name);
  if (const size_t scope = bare.rfind("::"); scope != std::string::npos) bare.erase(0, scope + 2);
  const std::string functor = functor_in(name);
  return functor.empty() ? bare : bare + "<" + functor + ">";
}

}  // namespace gpuwhy
