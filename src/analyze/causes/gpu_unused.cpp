#include "analyze/causes/blame.hpp"
#include "analyze/causes/libraries.hpp"

namespace gpuwhy::causes {
namespace {

bool would_have_seen_work(const Recording& recording, const Census& census) {
  // From outside, a process's use of the GPU may be hidden, or lie before the recording.
  if (recording.fact(FactKey::watch) || recording.fact(FactKey::started_by) == "capture") return false;
  if (!recording.losses.empty() || (recording.selection.empty() && census.first_launch)) return false;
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
  const bool announced = recording.fact(FactKey::trace).value_or("off") != "off";
  return any_traced || (census.has_samples && (announced || census.extent.length() >= 2 * kSecond));
}

class GpuUnused final : public Detector {
  std::optional<Finding> conclude(const Accounts& accounts) const override {
    const Recording& recording = accounts.recording;
    const Census& census = accounts.census;
    if (census.has_operations || recording.processes.empty() || !would_have_seen_work(recording, census))
      return std::nullopt;
    const FrameId line = recording.frames[census.computing.top()].user ? census.computing.top() : FrameId::none;
    const bool part =
        !recording.selection.empty() || recording.fact(FactKey::delay) || recording.ending() == Ending::went_on;
    const bool opened = std::ranges::any_of(recording.processes.rows(), &Process::opened_gpu);
    return Finding{.where = place_of(recording, line),
                   .evidence = {Statement("gpu-unused")
                                    .flag("part", part)
                                    .flag("started_cuda", opened)
                                    .flag("has_line", line != FrameId::none)},
                   .remedy = Remedy("move-to-gpu").text("framework", framework_in_stacks(recording)),
                   .process = recording.processes.ids().front()};
  }
};

}  // namespace

std::unique_ptr<Detector> gpu_unused() { return std::make_unique<GpuUnused>(); }

}  // namespace gpuwhy::causes
