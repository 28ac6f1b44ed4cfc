#include "model/select.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/units.hpp"
#include "model/launches.hpp"
#include "model/schema.hpp"

namespace gpuwhy {
namespace {

/// Keeps the operations launched in `host`, and gives the time from the ranges' starts until that work has ended.
/// The time of work launched elsewhere is left out, or it would look idle.
IntervalSet keep_work_launched_in(Recording& recording, const IntervalSet& host) {
  const CallIndex calls(recording);
  std::vector<Interval> reach = host.intervals();
  IntervalSet own;
  IntervalSet foreign;
  Nanos foreign_end = -kForever;
  std::erase_if(recording.operations, [&](const Operation& operation) {
    const Index call = calls.launch_of(operation);
    const Nanos launched = call == kNoIndex ? operation.start : recording.calls[call].start;
    const bool inside = host.contains(launched);
    // The gap between two that were queued together is theirs too.
    const bool follows = !inside && launched <= foreign_end && foreign_end < operation.start;
    (inside ? own : foreign).append({follows ? foreign_end : operation.start, operation.end});
    foreign_end = inside ? -kForever : std::max(foreign_end, operation.end);
    if (inside) reach.push_back({std::min(launched, operation.start), operation.end});
    return !inside;
  });
  return IntervalSet(std::move(reach)).subtract(foreign.subtract(own));
}

void narrow_traced(Recording& recording, const IntervalSet& kept) {
  decltype(recording.traced) narrowed;
  for (const Traced& traced : recording.traced.rows()) {
    for (const Interval& piece : kept.intersect(IntervalSet({when(traced)}))) {
      narrowed.add({piece.start, piece.end, traced.process, traced.device});
    }
    // What is left of a window outside still shows that a tracer was attached.
    const Nanos edge = std::clamp(traced.start, kept.intervals().front().start, kept.intervals().back().end);
    if (kept.overlap(when(traced)) == 0) narrowed.add({edge, edge, traced.process, traced.device});
  }
  recording.traced = std::move(narrowed);
}

template <class Row>
void drop_outside(std::vector<Row>& rows, const IntervalSet& kept) {
  std::erase_if(rows, [&](const Row& row) { return kept.overlap({when(row).start, when(row).end + 1}) == 0; });
}

}  // namespace

Interval time_window(Interval all, Nanos origin, const Part& part) {
  Interval window = all;
  if (part.from) window.start = std::max(window.start, origin + *part.from);
  if (part.to) window.end = std::min(window.end, origin + *part.to);
  if (part.last) window.start = std::max(window.start, all.end - *part.last);
  if (window.length() <= 0) {
    throw Error("that part is empty: the recording lasts " + format_time(static_cast<double>(all.end - origin)));
  }
  return window;
}

void select(Recording& recording, const Part& part, const IntervalSet& named) {
  if (!part.from && !part.to && !part.last && !part.range) return;
  const Interval window = time_window(recording.extent(), recording.origin(), part);
  if (recording.anchors.empty()) recording.anchors.push_back({recording.origin(), 0});

  IntervalSet kept({window});
  IntervalSet host = kept;
  if (part.range) {
    host = named.intersect(kept);
    kept = keep_work_launched_in(recording, host).intersect(kept);
    if (kept.empty()) throw Error(fmt::format("nothing named '{}' lies in that part of the recording", *part.range));
  }

  drop_outside(recording.operations, IntervalSet({window}));
  for (Operation& operation : recording.operations) {
    operation.start = std::max(operation.start, window.start);
    operation.end = std::min(operation.end, window.end);
  }
  // Calls and stacks from before the window stay: they launched the work that was queued when it began.
  Nanos first_launch = window.start;
  const CallIndex calls(recording);
  for (const Operation& operation : recording.operations) {
    const Index call = calls.launch_of(operation);
    if (call != kNoIndex) first_launch = std::min(first_launch, recording.calls[call].start);
  }
  const IntervalSet fed({{first_launch, window.end}});
  drop_outside(recording.calls, fed);
  drop_outside(recording.host_samples, fed);
  drop_outside(recording.delays, fed);
  drop_outside(recording.ranges, host);
  drop_outside(recording.migrations, kept);
  drop_outside(recording.tensor_samples, kept);
  drop_outside(recording.memory_failures, kept);
  drop_outside(recording.usage, kept);
  drop_outside(recording.samples, kept);
  drop_outside(recording.process_samples, kept);
  drop_outside(recording.nvlink_samples, kept);
  drop_outside(recording.device_events, kept);
  drop_outside(recording.placements, kept);
  narrow_traced(recording, kept);
  recording.selection = kept.intervals();
}

}  // namespace gpuwhy
