#pragma once

#include <unordered_map>

#include "analyze/host.hpp"
#include "analyze/timeline.hpp"

namespace gpuwhy {

/// Which line launched which work. Few launches are caught by a sample, so each is taken to come from the lines that
/// were caught launching the same kernel between the same neighbours.
class LaunchLines {
 public:
  LaunchLines(const Timeline& timeline, const Host& host);

  /// The GPU time of the work that `include(index)` accepts, by line. Work that no sample speaks for is left out.
  template <class Include>
  Tally<FrameId> gpu_time(Include include) const {
    std::unordered_map<uint64_t, Nanos> by_place;
    for (Index i = 0; i < timeline_.work.size(); ++i) {
      if (include(i)) by_place[place_of(i)] += timeline_.work[i]->duration();
    }
    return spread(by_place);
  }

 private:
  uint64_t place_of(Index work) const;
  Tally<FrameId> spread(const std::unordered_map<uint64_t, Nanos>& by_place) const;

  const Timeline& timeline_;
  std::unordered_map<uint64_t, Tally<FrameId>> votes_;
};

}  // namespace gpuwhy
