#include <fmt/core.h>

#include "analyze/causes/causes.hpp"

namespace gpuwhy::causes {

Verdict host_compute(const Evidence& evidence) {
  auto time = evidence.host_time(Cause::host_compute);
  if (!time) return std::nullopt;
  Finding& finding = time->finding;
  if (time->states.top() == ThreadState::collecting_garbage) {
    finding.headline = "The GPU waits for Python's garbage collector.";
    finding.evidence = fmt::format("It idles for {} during collections.", time->habit);
    finding.advice = "Call gc.freeze() once start-up is over, and keep gc.collect() out of the loop.";
    return finding;
  }
  finding.headline = "The GPU waits for code on the CPU.";
  finding.evidence = fmt::format("It idles for {} while the thread that feeds it computes.", time->habit);
  finding.advice = evidence.recording.frames[finding.where].language == Language::python
                       ? "Vectorize that code or move it to the GPU, or run it in another process while the GPU works."
                       : "Move that code to the GPU, or do it for the next step while the GPU runs this one.";
  return finding;
}

}  // namespace gpuwhy::causes
