#include <fmt/core.h>

#include "analyze/causes/causes.hpp"

namespace gpuwhy::causes {

Verdict compile(const Evidence& evidence) {
  auto time = evidence.host_time(Cause::compile);
  if (!time) return std::nullopt;
  Finding& finding = time->finding;
  // Loading what was compiled happens inside calls.
  finding.saving =
      evidence.replay.saving({.pause = evidence.without(Cause::compile), .cost = [&](Index call, Nanos cost) {
                                return evidence.idle.calls[call].cause == Cause::compile ||
                                               evidence.timeline.calls[call]->kind == CallKind::load
                                           ? 0
                                           : cost;
                              }});
  finding.headline = "Code is compiled again and again.";
  if (const auto calls = time->habit.empty() ? evidence.call_time(Cause::compile) : std::nullopt) {
    finding.where = calls->finding.where;
    finding.example = calls->finding.example;
    finding.evidence =
        fmt::format("After start-up, {} keeps loading new code: {}.", calls->name, evidence.how_often(calls->count));
  } else {
    finding.evidence =
        fmt::format("After start-up, the GPU idles for {} while code is traced, compiled or tuned.", time->habit);
  }
  finding.advice = evidence.advice(
      {{"pytorch",
        "Pad inputs to a few shapes, or pass dynamic=True to torch.compile. TORCH_LOGS=recompiles says what changed."},
       {"jax",
        "Pad inputs to a few shapes, and create each jitted function once. JAX_LOG_COMPILES=1 says what is compiled."},
       {"tensorflow",
        "Give tf.function an input_signature, or reduce_retracing=True, and pass tensors instead of Python numbers."},
       {"", "Compile each kernel once and keep it; pass what changes as an argument."}});
  return finding;
}

}  // namespace gpuwhy::causes
