#include "analyze/structure/holes.hpp"

#include <map>

#include "analyze/statistics.hpp"
#include "analyze/thresholds.hpp"
#include "model/call_kinds.hpp"
#include "model/missing_work.hpp"

namespace gpuwhy {
namespace {

bool may_lack_work(const Recording& recording) {
  return recording.fact(FactKey::lacks) || recording.has_lost(LossKind::unreadable_events) ||
         recording.has_lost(LossKind::dropped_records) || recording.has_lost(LossKind::damaged_chunks);
}

/// Whether so many events are lost, with no launch to show where, that any gap may be one of them.
bool is_lost_anywhere(const Segment& segment, size_t placed) {
  const Recording& recording = segment.recording;
  double unreadable = 0;
  for (const Loss& loss : recording.losses) {
    if (recording.text(loss.name) == name_of(LossKind::unreadable_events)) unreadable += loss.count.value_or(0);
  }
  // Where in the recording they were is unknown, so a segment has its share.
  if (!segment.is_whole()) unreadable *= ratio(segment.own.overlap(segment.extent), segment.extent.length());
  const auto events = static_cast<double>(recording.operations.size() + recording.calls.size());
  return recording.selection.empty() && unreadable - static_cast<double>(placed) >= limits::kMuchLost * events;
}

bool waits_for_gpu(const Timeline& timeline, const HostCall& call) {
  if (call->kind == CallKind::copy_async) {
    return call.work != kNoIndex && timeline.work[call.work]->destination == MemoryKind::pageable;
  }
  return may_wait_for_gpu(call->kind);
}

}  // namespace

// The stream of lost work is unknown. In the stream of the next work, it ended before that began. In another, it can
// have gone on until the host next waited. A sync that comes before the next work ends it either way.
IntervalSet find_holes(const Timeline& timeline) {
  const Recording& recording = timeline.recording;
  if (!may_lack_work(recording)) return {};
  const std::vector<Index> missing = calls_with_missing_work(recording, timeline.segment.calls);
  if (is_lost_anywhere(timeline.segment, missing.size())) return timeline.traced.subtract(timeline.busy);

  struct Next {
    Nanos ended_by = kForever;
    Interval wait;
  };
  std::map<ProcessId, Next> following;
  std::vector<Interval> holes;
  for (auto call = timeline.calls.rbegin(); call != timeline.calls.rend(); ++call) {
    Next& next = following[(*call)->process];
    if (std::ranges::binary_search(missing, static_cast<Index>(call->call - recording.calls.data()))) {
      if (next.ended_by < kForever) holes.push_back({(*call)->start, next.ended_by});
      holes.push_back(next.wait);
    }
    if (waits_for_gpu(timeline, *call)) next = {(*call)->end, when(*call->call)};
    if (call->work != kNoIndex) next.ended_by = timeline.work[call->work]->start;
  }
  return IntervalSet(std::move(holes)).subtract(timeline.busy);
}

}  // namespace gpuwhy
