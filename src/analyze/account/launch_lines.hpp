#pragma once

#include <functional>
#include <map>
#include <unordered_map>

#include "analyze/structure/timeline.hpp"

namespace gpuwhy {

/// Which line launched which work. A launch's own stack tells where it can. Otherwise samples do, and few launches are
/// caught by one. So each is taken to come from the lines that were caught launching the same kernel between the same
/// neighbours, or else from those at which its thread was being waited for, as autograd's is.
class LaunchLines {
 public:
  explicit LaunchLines(const Timeline& timeline);

  /// Adds the GPU time of the work that `include(index)` accepts. Work that nothing speaks for is left out.
  void add_gpu_time(const std::function<bool(Index)>& include, LineTally& lines) const;

 private:
  uint64_t place_of(Index work) const;
  const Tally<FrameId>* votes_for(Index work) const;

  const Timeline& timeline_;
  const Host& host_;
  std::unordered_map<uint64_t, Tally<FrameId>> by_place_;
  std::map<Host::Thread, Tally<FrameId>> by_thread_;
};

}  // namespace gpuwhy
