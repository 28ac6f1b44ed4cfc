#include <fmt/core.h>

#include "analyze/causes/causes.hpp"
#include "model/names.hpp"

namespace gpuwhy::causes {
namespace {

std::string gil_holder(const Evidence& evidence, const HostTime& time) {
  if (time.gil_holders.empty()) return {};
  const ThreadId holder = time.gil_holders.top();
  LineTally lines(evidence.host.stacks());
  for (const Activity& activity : evidence.host.during({time.thread.first, holder}, evidence.trace.steady)) {
    if (activity.state == ThreadState::running) lines.add(activity.stack);
  }
  const std::string at = lines.top() != FrameId::none ? ", at " + describe(evidence.recording, lines.top()) : "";
  return fmt::format(" Thread {} holds it{}.", holder, at);
}

}  // namespace

Verdict host_wait(const Evidence& evidence) {
  auto time = evidence.host_time(Cause::host_wait);
  if (!time) return std::nullopt;
  Finding& finding = time->finding;
  const ThreadState state = time->states.top();
  finding.headline = "The GPU waits for a thread that is itself waiting.";
  finding.evidence = fmt::format("It idles for {} while the thread that feeds it is {}.", time->habit, name_of(state));
  switch (state) {
    case ThreadState::gil:
      finding.evidence += gil_holder(evidence, *time);
      finding.advice = "Move the other thread's work to another process, or into native code that releases the GIL.";
      break;
    case ThreadState::file_write: finding.advice = "Write less often, or hand the writing to another thread."; break;
    case ThreadState::file_read: finding.advice = "Read it once and keep it, or read ahead in another thread."; break;
    case ThreadState::network: finding.advice = "Make the request in another thread, or ahead of time."; break;
    case ThreadState::sleeping: finding.advice = "Take the sleep out, or queue the GPU's next work before it."; break;
    default: finding.advice = "Queue the GPU's next work before that wait, or wait in another thread.";
  }
  return finding;
}

}  // namespace gpuwhy::causes
