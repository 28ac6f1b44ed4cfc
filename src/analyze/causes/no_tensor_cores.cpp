#include "analyze/causes/blame.hpp"
#include "analyze/hardware.hpp"

namespace gpuwhy::causes {
namespace {

class NoTensorCores final : public Detector {
  void add(const Evidence& evidence) override {
    const auto cores = tensor_cores(evidence.recording, evidence.timeline.device);
    if (!cores) return;
    constexpr double kUnusedPct = 0.5;
    constexpr double kWorkingPct = 10;
    const SampleSummary& samples = evidence.so_far.steady_samples;
    const bool measured_idle =
        *samples.tensor_active_pct.mean < kUnusedPct && *samples.sm_active_pct.mean > kWorkingPct;
    blame_.add(evidence, evidence.timeline.long_kernels, [&](Index i) -> std::optional<Nanos> {
      const Operation& kernel = evidence.operation(i);
      const MatrixUse use = evidence.kernels.matrix_use(evidence.recording, kernel.name);
      const bool may_be_plain = use == MatrixUse::unclear || use == MatrixUse::triton;
      if (use != MatrixUse::plain_fp32 && !(may_be_plain && measured_idle)) return std::nullopt;
      return static_cast<Nanos>(static_cast<double>(kernel.duration()) / cores->speedup);
    });
  }

  std::optional<Finding> conclude(const Accounts& accounts) const override {
    if (!blame_.matters(accounts)) return std::nullopt;
    const TensorCores cores = *tensor_cores(accounts.recording, accounts.report.device);
    return accounts.finding(blame_,
                            Statement("no-tensor-cores")
                                .text("kernel", kernel_label(accounts.recording.text(blame_.typical().name)))
                                .share("share", blame_.share(accounts))
                                .number("active_pct", accounts.report.steady_samples.tensor_active_pct.mean)
                                .number("speedup", cores.speedup),
                            cores.tf32
                                ? Remedy("allow-tf32")
                                : Remedy("use-half-precision").text("dtype", cores.bf16 ? "bfloat16" : "float16"));
  }

  WorkBlame blame_{Cause::no_tensor_cores};
};

}  // namespace

std::unique_ptr<Detector> no_tensor_cores() { return std::make_unique<NoTensorCores>(); }

}  // namespace gpuwhy::causes
