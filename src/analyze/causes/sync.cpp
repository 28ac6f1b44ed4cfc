#include <fmt/core.h>

#include "analyze/causes/causes.hpp"
#include "base/units.hpp"

namespace gpuwhy::causes {

Verdict sync(const Evidence& evidence) {
  auto calls = evidence.call_time(Cause::sync);
  if (!calls || calls->count < limits::kRecurring) return std::nullopt;
  const Timeline& timeline = evidence.timeline;
  const auto syncs = [&](Index call) {
    return evidence.dependencies.calls[call].wait == Wait::sync && !serves_small_copy(timeline, call);
  };
  const auto reads_back = [&](Index i) {
    const Operation& copy = evidence.operation(i);
    return copy.direction == Direction::to_host &&
           copy.bytes.value_or(limits::kSmallCopyBytes) < limits::kSmallCopyBytes && !timeline.work[i].small_copy;
  };
  Nanos reading = 0;
  size_t readbacks = 0;
  for (Index i = 0; i < timeline.work.size(); ++i) {
    if (!evidence.is_steady(i) || !reads_back(i)) continue;
    reading += evidence.operation(i).duration();
    ++readbacks;
  }

  const double replayed = evidence.replay.saving(
      {.pause = evidence.without(Cause::sync),
       .cost =
           [&](Index call, Nanos cost) {
             return syncs(call) || (timeline.calls[call].work != kNoIndex && reads_back(timeline.calls[call].work))
                        ? 0
                        : cost;
           },
       .duration = [&](Index i, Nanos duration) { return reads_back(i) ? 0 : duration; },
       .lag = [&](Index i, Nanos lag) { return reads_back(i) ? 0 : lag; },
       .stops_waiting = syncs,
       .stops_unseen_wait = [](Index) { return true; }});
  // With no syncs at all, other code would overlap the GPU's too. That may be impossible, and is that code's finding.
  Finding& finding = calls->finding;
  finding.saving = std::min(replayed, evidence.idle_share(Cause::sync) + ratio(reading, evidence.trace.steady_ns));

  // A framework that waits unseen does so on the way to its copy, and again after it.
  if (calls->name.empty() && readbacks >= limits::kRecurring) calls->count = std::min(calls->count, readbacks);
  const bool reads = readbacks * 2 > calls->count;
  const auto each =
      static_cast<Nanos>(evidence.idle_share(Cause::sync) * ratio(evidence.trace.steady_ns, calls->count));
  finding.headline = "The host keeps waiting for the GPU, and then the GPU for the host.";
  finding.evidence =
      fmt::format("{}{} drains the queue {} times, and the GPU idles for about {} each time until it is refilled.",
                  reads ? "Reading a value back" : "Waiting", calls->name.empty() ? "" : " (" + calls->name + ")",
                  format_count(calls->count), time_text(each));
  finding.advice =
      !reads ? "Take the synchronize or the blocking copy out of the loop; where order matters, use stream order or an "
               "event."
             : evidence.advice(
                   {{"pytorch",
                     "Keep the value on the GPU and read it once in many steps: .item(), .cpu(), print() and "
                     "`if tensor` all wait."},
                    {"jax",
                     "Keep the value on the GPU and read it once in many steps, or move the loop into lax.while_loop."},
                    {"",
                     "Keep the value on the GPU and read it once in many steps, or copy it asynchronously and use it a "
                     "step later."}});
  return finding;
}

}  // namespace gpuwhy::causes
