#include "model/missing_work.hpp"

#include <map>

#include "base/text.hpp"
#include "model/intervals.hpp"

namespace gpuwhy {
namespace {

/// The times in which each process was capturing a graph.
std::map<ProcessId, IntervalSet> captures_of(const Recording& recording) {
  std::map<ProcessId, std::map<Nanos, int>> changes;
  for (const Call& call : recording.calls) {
    if (call.kind != CallKind::other) continue;
    const std::string& name = recording.text(call.name);
    if (contains(name, "BeginCapture")) ++changes[call.process][call.start];
    if (contains(name, "EndCapture")) --changes[call.process][call.end];
  }
  std::map<ProcessId, IntervalSet> captures;
  for (const auto& [process, steps] : changes) {
    int open = steps.begin()->second < 0 ? 1 : 0;  // The trace began in a capture.
    Nanos since = -kForever;
    for (const auto& [time, change] : steps) {
      if (open > 0) captures[process].append({since, time});
      open = std::max(open + change, 0);
      since = time;
    }
    if (open > 0) captures[process].append({since, kForever});
  }
  return captures;
}

}  // namespace

std::vector<Index> calls_with_missing_work(const Recording& recording, const CallIndex& index) {
  const std::vector<Call>& calls = recording.calls;
  std::vector<bool> has_work(calls.size());
  std::map<ProcessId, Interval> launching;
  for (const Operation& operation : recording.operations) {
    const Index call = index.launch_of(operation);
    if (call == kNoIndex) continue;
    has_work[call] = true;
    Interval& time = launching.try_emplace(operation.process, when(calls[call])).first->second;
    time = {std::min(time.start, calls[call].start), std::max(time.end, calls[call].end)};
  }

  std::map<ProcessId, IntervalSet> captures = captures_of(recording);
  std::vector<Index> missing;
  for (Index i = 0; i < calls.size(); ++i) {
    const Call& call = calls[i];
    const bool gives_work =
        call.kind == CallKind::launch || call.kind == CallKind::copy || call.kind == CallKind::copy_async;
    if (has_work[i] || !gives_work || call.result != 0 || !launching[call.process].contains(call.start)) continue;
    if (index.find(call.process, call.correlation) == i && !captures[call.process].contains(call.start))
      missing.push_back(i);
  }
  return missing;
}

}  // namespace gpuwhy
