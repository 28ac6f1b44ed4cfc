#include "analyze/launch_lines.hpp"

#include "analyze/pauses.hpp"

namespace gpuwhy {

LaunchLines::LaunchLines(const Timeline& timeline, const Host& host) : timeline_(timeline) {
  // A Python line spends its last few microseconds before the call in the framework, on its way to it.
  constexpr Nanos kPythonApproach = 5 * kMicrosecond;
  if (timeline.recording.host_samples.empty()) return;
  for (Index call = 0; call < timeline.calls.size(); ++call) {
    const HostCall& at = timeline.calls[call];
    if (at.work == kNoIndex) continue;
    const Nanos from = std::max(timeline.pause_before(call).start, at->start - kPythonApproach);
    for (const Activity& activity : host.during(thread_of(at), {from, at->end})) {
      const FrameId line = host.stacks().where(activity.stack);
      const bool counts = activity.time >= at->start || timeline.recording.frames[line].language == Language::python;
      if (line != FrameId::none && counts) votes_[place_of(at.work)].add(line);
    }
  }
}

uint64_t LaunchLines::place_of(Index work) const {
  constexpr uint64_t kPrime = 1'000'003;
  const std::vector<Work>& all = timeline_.work;
  const uint64_t before = work > 0 ? all[work - 1].signature : 0;
  const uint64_t after = work + 1 < all.size() ? all[work + 1].signature : 0;
  return (((before * kPrime) + after) * kPrime) + all[work].signature;
}

Tally<FrameId> LaunchLines::spread(const std::unordered_map<uint64_t, Nanos>& by_place) const {
  Tally<FrameId> lines;
  for (const auto& [place, time] : by_place) {
    const auto votes = votes_.find(place);
    if (votes == votes_.end()) continue;
    for (const auto& [line, count] : votes->second)
      lines.add(line, static_cast<double>(time) * count / votes->second.total());
  }
  return lines;
}

}  // namespace gpuwhy
