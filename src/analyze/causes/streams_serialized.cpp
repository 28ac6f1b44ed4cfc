#include <fmt/core.h>

#include "analyze/causes/causes.hpp"
#include "analyze/causes/handovers.hpp"
#include "base/units.hpp"

namespace gpuwhy::causes {
namespace {

/// The others are no fault, or are another cause's, and are only explained.
bool is_fault(Rule rule) {
  return rule == Rule::default_stream || rule == Rule::event || rule == Rule::sync || rule == Rule::allocation ||
         rule == Rule::queue;
}

struct Words {
  const char* evidence;  ///< "{}" is the call.
  const char* advice;
};

Words words_for(Rule rule, const Evidence& evidence) {
  switch (rule) {
    case Rule::default_stream:
      return {"{} uses the legacy default stream, which waits for every blocking stream and holds them all up.",
              "Give that call the task's own stream, or create the streams with cudaStreamNonBlocking."};
    case Rule::event:
      return {"Each task waits for an event that the task before it records in another stream ({}).",
              "Wait only for the events that a task really depends on, and as late as possible."};
    case Rule::sync:
      return {"The host waits in {} after each task, before it queues the next.",
              "Queue the work of all streams first, and synchronize afterwards."};
    case Rule::allocation:
      return {"{} between the tasks waits for all queued work.",
              "Allocate before the loop, or use cudaMallocAsync and cudaFreeAsync in the task's stream."};
    case Rule::queue:
      return {"Different streams share a hardware queue, so one's {} stands behind the other's.",
              "Raise CUDA_DEVICE_MAX_CONNECTIONS (8 by default, 32 at most), or use fewer streams."};
    case Rule::pageable:
      return {"{} with pageable memory blocks the host, so the next task is queued too late.", "Use pinned memory."};
    case Rule::blocking_launch:
      return {"{} blocks the host until its kernel has ended.", "Unset CUDA_LAUNCH_BLOCKING."};
    case Rule::copy_engine:
      if (evidence.device().copy_engines.value_or(2) < 2) {
        return {"This GPU has one copy engine, so each {} waits for the one before, which is no fault.",
                "Only kernels can overlap these copies."};
      }
      return {
          "Copies in one direction share an engine and the link, so each {} waits for the one before, which is no "
          "fault.",
          "Only kernels, and copies the other way, can overlap these."};
    case Rule::full:
      return {"Each kernel fills the GPU, so the next {} finds no room, which is no fault.",
              "Nothing is to be gained from overlapping these kernels."};
    default:
      return {"The host calls {} only after the task before has ended.",
              "Queue each task sooner: see what the host does between them."};
  }
}

}  // namespace

Verdict streams_serialized(const Evidence& evidence) {
  const Handovers handovers(evidence);
  const Tally<Rule>& rules = handovers.rules();
  if (rules.total() < limits::kRecurring || rules.share(Rule::none) > 0.75) return std::nullopt;

  Rule rule = Rule::none;
  for (const auto& [candidate, count] : rules.ranked()) {
    const bool better = rule == Rule::none || (is_fault(candidate) && !is_fault(rule) && rules.share(candidate) >= 0.1);
    if (candidate != Rule::none && better) rule = candidate;
  }
  Finding finding = evidence.finding(Cause::streams_serialized);
  Tally<StringId> names;
  for (const auto& [call, its_rule] : handovers.calls()) {
    if (its_rule == rule) names.add(evidence.timeline.calls[call]->name);
  }
  finding.where = evidence.line_of_calls([&](Index call) {
    return handovers.rule_of(call) == rule ? static_cast<double>(evidence.timeline.calls[call]->duration()) : 0;
  });
  finding.example = handovers.example(rule);
  if (is_fault(rule)) {
    finding.saving = evidence.replay.saving(
        {.stops_waiting =
             [&](Index call) {
               return handovers.rule_of(call) == Rule::sync || handovers.rule_of(call) == Rule::allocation;
             },
         .drops = [&](Index i, const Edge& edge) { return is_fault(handovers.rule_of(i, edge)); }});
  }

  const Words words = words_for(rule, evidence);
  finding.headline = "Streams take turns instead of overlapping.";
  finding.evidence = fmt::format(fmt::runtime(words.evidence), evidence.recording.text(names.top())) +
                     fmt::format(" That holds at {} of {} changes of stream.", format_share(rules.share(rule)),
                                 format_count(static_cast<uint64_t>(rules.total())));
  finding.advice = words.advice;
  return finding;
}

}  // namespace gpuwhy::causes
