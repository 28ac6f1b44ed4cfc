#include <fmt/core.h>

#include "analyze/causes/causes.hpp"
#include "analyze/hardware.hpp"
#include "analyze/kernel_names.hpp"
#include "base/units.hpp"

namespace gpuwhy::causes {

Verdict no_tensor_cores(const Evidence& evidence) {
  const auto cores = tensor_cores(evidence.recording, evidence.timeline.device);
  if (!cores) return std::nullopt;
  constexpr double kUnusedPct = 0.5;
  const Reading active = evidence.samples.tensor_active_pct.mean;
  const bool measured_idle = active && *active < kUnusedPct && evidence.samples.sm_active_pct.mean.value_or(0) > 10;

  std::vector<std::optional<MatrixUse>> uses(evidence.timeline.signatures);
  const auto on_tensor_cores = [&](Index i) -> std::optional<Nanos> {
    const Operation& kernel = evidence.operation(i);
    if (kernel.kind != OperationKind::kernel || kernel.duration() < limits::kLongKernel) return std::nullopt;
    std::optional<MatrixUse>& use = uses[evidence.timeline.work[i].signature];
    if (!use) use = matrix_use(evidence.recording.text(kernel.name));
    const bool may_be_plain = use == MatrixUse::unclear || use == MatrixUse::triton;
    if (use != MatrixUse::plain_fp32 && !(may_be_plain && measured_idle)) return std::nullopt;
    return static_cast<Nanos>(static_cast<double>(kernel.duration()) / cores->speedup);
  };
  auto waste = evidence.waste(Cause::no_tensor_cores, on_tensor_cores);
  if (!waste) return std::nullopt;

  Finding& finding = waste->finding;
  finding.headline = "Matrix products or convolutions run without the tensor cores.";
  finding.evidence = fmt::format(
      "Such kernels, as {}, take {} of the time{}. The saving assumes that they would run {:.2g} times as fast.",
      evidence.kernel_name(waste->typical), format_share(waste->share),
      active ? fmt::format(", and the tensor cores are {:.0f}% active", *active) : ", to judge by their names",
      cores->speedup);
  const char* half = cores->bf16 ? "bfloat16" : "float16";
  finding.advice = evidence.advice(
      {{"pytorch", cores->tf32 ? "Allow TF32 with torch.set_float32_matmul_precision(\"high\") and "
                                 "torch.backends.cudnn.allow_tf32 = True, or use "
                                 "torch.autocast with bfloat16."
                               : fmt::format("Run the model under torch.autocast(\"cuda\", torch.{}).", half)},
       {"jax", cores->tf32 ? "Leave jax_default_matmul_precision at its default, or compute in bfloat16."
                           : fmt::format("Compute in jnp.{}.", half)},
       {"cupy", cores->tf32 ? "Set CUPY_TF32=1, or compute in float16." : "Compute in float16."},
       {"tensorflow", fmt::format("Set Keras's dtype policy to mixed_{}.", half)},
       {"", cores->tf32 ? "Use cuBLAS or cuDNN with TF32 allowed (CUBLAS_TF32_TENSOR_OP_MATH), or compute in bfloat16."
                        : fmt::format("Use cuBLAS or cuDNN with {} inputs.", half)}});
  return finding;
}

}  // namespace gpuwhy::causes
