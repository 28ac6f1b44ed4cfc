#include "analyze/causes/causes.hpp"
#include "base/text.hpp"

namespace gpuwhy::causes {
namespace {

bool would_have_seen_work(const Recording& recording) {
  if (recording.fact("watch")) return false;  // From outside, a process's use of the GPU may be hidden.
  const auto launches = [](const Call& call) { return call.kind == CallKind::launch && call.result == 0; };
  if (!recording.losses.empty() || (recording.selection.empty() && std::ranges::any_of(recording.calls, launches)))
    return false;
  bool any_traced = false;
  for (const ProcessId id : recording.processes.ids()) {
    Nanos traced_ns = 0;
    bool has_holes = false;
    for (const Traced& window : recording.traced.rows()) {
      if (window.process != id) continue;
      has_holes |= traced_ns > 0 || window.start == window.end;
      traced_ns += window.end - window.start;
    }
    const bool traced = traced_ns > 0 && (!has_holes || recording.selection.size() > 1);
    if (recording.processes[id].opened_gpu && !traced) return false;
    any_traced |= traced;
  }
  // With no tracer to announce it, a program's opening of the GPU is only polled for. With no GPU, it is not at fault.
  const bool announced = recording.fact("trace").value_or("off") != "off";
  return any_traced || (!recording.samples.empty() && (announced || recording.extent().length() >= 2 * kSecond));
}

}  // namespace

Verdict gpu_unused(const Recording& recording, const Host& host) {
  if (!recording.operations.empty() || recording.processes.empty() || !would_have_seen_work(recording))
    return std::nullopt;
  Finding finding{.cause = Cause::gpu_unused, .process = recording.processes.ids().front()};
  LineTally lines(host.stacks());
  for (const HostSample& sample : recording.host_samples) {
    if (sample.state == ThreadState::running && host.stacks().purpose(sample.stack) != Purpose::importing)
      lines.add(sample.stack);
  }
  if (recording.frames[lines.top()].user) finding.where = lines.top();

  const bool opened = std::ranges::any_of(recording.processes.rows(), &Process::opened_gpu);
  const bool part = !recording.selection.empty() || recording.fact("delay") ||
                    recording.fact("ending") == "went on after the recording";
  finding.headline = part ? "The program gave the GPU no work in this time." : "The program gave the GPU no work.";
  finding.evidence =
      opened ? "CUDA started, but no kernel, copy or memset ran." : "Neither it nor its children started CUDA.";
  if (finding.where != FrameId::none) finding.evidence += " This is where it computed most.";
  const bool torch = std::ranges::any_of(
      recording.frames.rows(), [&](const Frame& frame) { return contains(recording.text(frame.file), "/torch/"); });
  finding.advice = torch ? "Move the model and its data with .to(\"cuda\"), and check torch.cuda.is_available()."
                         : "Check that it was built for CUDA and told to use the GPU. Work done for it by a server or "
                           "in a container is not seen.";
  return finding;
}

}  // namespace gpuwhy::causes
