#include "nvprof/import/profile.hpp"

#include <unordered_map>

namespace gpuwhy::nvprof {

MatchedRanges match_ranges(const Profile& profile) {
  std::unordered_map<uint32_t, const Marker*> open;
  MatchedRanges matched;
  for (const Marker& marker : profile.markers) {
    if (marker.kind == MarkerKind::start) open[marker.id] = &marker;
  }
  for (const Marker& marker : profile.markers) {
    if (marker.kind != MarkerKind::end) continue;
    const auto found = open.find(marker.id);
    if (found == open.end()) {
      ++matched.unmatched;
    } else if (const Marker& start = *found->second; start.time <= marker.time) {
      matched.ranges.push_back({start.time, marker.time, start.name, start.domain, {}, start.thread});
      open.erase(found);
    }
  }
  matched.unmatched += open.size();
  return matched;
}

void keep_devices(Profile& profile, const std::vector<uint32_t>& devices) {
  const auto unwanted = [&](uint32_t device) { return std::ranges::count(devices, device) == 0; };
  std::erase_if(profile.work, [&](const Work& work) { return unwanted(work.place.device); });
  std::erase_if(profile.memory, [&](const MemoryEvent& event) { return unwanted(event.device); });
  std::erase_if(profile.sensors, [&](const Sensor& sensor) { return unwanted(sensor.device); });
  std::erase_if(profile.devices, [&](const auto& entry) { return unwanted(entry.first); });
}

void keep_profiled(Profile& profile, bool from_start) {
  std::map<Nanos, bool> switches{{-kForever, from_start}};
  std::erase_if(profile.calls, [&](const ApiCall& call) {
    const std::string& name = profile.text(call.name);
    const bool starts = name == "cudaProfilerStart" || name == "cuProfilerStart";
    if (!starts && name != "cudaProfilerStop" && name != "cuProfilerStop") return false;
    if (call.result == 0) switches[starts ? call.end : call.start] = starts;
    return true;
  });
  if (switches.size() == 1 && from_start) return;
  if (std::ranges::none_of(switches, [](const auto& change) { return change.second; })) {
    profile.warnings.emplace_back("Profiling was off from the start, and cudaProfilerStart was never called.");
  }

  const auto off = [&](Nanos time) { return !std::prev(switches.upper_bound(time))->second; };
  std::unordered_map<uint32_t, Nanos> launched;
  for (const ApiCall& call : profile.calls) launched.emplace(call.correlation, call.start);
  const auto launched_off = [&](uint32_t correlation, Nanos otherwise) {
    const auto call = launched.find(correlation);
    return off(call != launched.end() ? call->second : otherwise);
  };
  std::erase_if(profile.work, [&](const Work& work) { return launched_off(work.correlation, work.start); });
  std::erase_if(profile.syncs, [&](const Sync& sync) { return launched_off(sync.correlation, sync.start); });
  std::erase_if(profile.calls, [&](const ApiCall& call) { return off(call.start); });
  std::erase_if(profile.delays, [&](const Delay& delay) { return off(delay.start); });
  std::erase_if(profile.memory, [&](const MemoryEvent& event) { return off(event.time); });
  std::erase_if(profile.paging, [&](const Paging& event) { return off(event.start); });
  std::erase_if(profile.sensors, [&](const Sensor& sensor) { return off(sensor.time); });

  std::unordered_map<uint32_t, Nanos> began;
  for (const Marker& marker : profile.markers) began.emplace(marker.id, marker.time);
  std::erase_if(profile.markers, [&](const Marker& marker) { return off(began[marker.id]); });
}

}  // namespace gpuwhy::nvprof
