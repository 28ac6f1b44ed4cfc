#include "analyze/account/launch_lines.hpp"

namespace gpuwhy {

LaunchLines::LaunchLines(const Timeline& timeline) : timeline_(timeline), host_(timeline.segment.host) {
  const Host& host = host_;
  // A Python line spends its last few microseconds before the call in the framework, on its way to it.
  constexpr Nanos kPythonApproach = 5 * kMicrosecond;
  if (timeline.recording.host_samples.empty()) return;
  for (Index call = 0; call < timeline.calls.size(); ++call) {
    const HostCall& at = timeline.calls[call];
    if (at.work == kNoIndex || host.site_of(*at.call) != StackId::none) continue;
    if (at->stack != StackId::none && at.trigger == at.previous) {
      for (const Activity& activity : host.during(thread_of(at), {timeline.pause_before(call).start, at->end})) {
        if (const FrameId line = host.stacks().where(activity.stack); line != FrameId::none)
          by_thread_[thread_of(at)].add(line);
      }
    }
    const Nanos from = std::max(timeline.pause_before(call).start, at->start - kPythonApproach);
    for (const Activity& activity : host.during(thread_of(at), {from, at->end})) {
      const FrameId line = host.stacks().where(activity.stack);
      const bool counts = activity.time >= at->start || timeline.recording.frames[line].language == Language::python;
      if (line != FrameId::none && counts) by_place_[place_of(at.work)].add(line);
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

const Tally<FrameId>* LaunchLines::votes_for(Index work) const {
  if (const auto votes = by_place_.find(place_of(work)); votes != by_place_.end()) return &votes->second;
  const Index call = timeline_.work[work].call;
  const auto votes = call != kNoIndex ? by_thread_.find(thread_of(timeline_.calls[call])) : by_thread_.end();
  return votes != by_thread_.end() ? &votes->second : nullptr;
}

void LaunchLines::add_gpu_time(const std::function<bool(Index)>& include, LineTally& lines) const {
  std::unordered_map<StackId, Nanos> known;
  std::unordered_map<const Tally<FrameId>*, Nanos> sampled;
  for (Index i = 0; i < timeline_.work.size(); ++i) {
    if (!include(i)) continue;
    const Work& item = timeline_.work[i];
    const StackId site = item.call != kNoIndex ? host_.site_of(*timeline_.calls[item.call].call) : StackId::none;
    (site != StackId::none ? known[site] : sampled[votes_for(i)]) += item->duration();
  }
  for (const auto& [site, time] : known) lines.add(host_.stacks(), site, time);
  sampled.erase(nullptr);
  // In whole nanoseconds, so that the sums do not depend on the order.
  for (const auto& [votes, time] : sampled) {  // NOLINT(bugprone-nondeterministic-pointer-iteration-order)
    for (const auto& [line, count] : *votes)
      lines.Tally::add(line, std::round(static_cast<double>(time) * count / votes->total()));
  }
}

}  // namespace gpuwhy
