#pragma once

#include <span>

#include "analyze/memory.hpp"

namespace gpuwhy::causes {

/// The level to which memory returns between steps, as it has risen.
struct Growth {
  Interval time;
  double from = 0;
  double to = 0;

  double bytes_per_s() const { return (to - from) * kSecond / static_cast<double>(time.length()); }
};

/// Whether the growth is that pile's. In a long run only some of its blocks are followed.
inline bool explains(const std::optional<Pile>& pile, const Contents& contents, const Growth& growth) {
  return pile && pile->bytes + contents.unfollowed_bytes >= (growth.to - growth.from) / 4;
}

/// Nothing unless it is still rising at the end of `time`.
std::optional<Growth> find_growth(std::span<const MemoryLevel> levels, Interval time);

}  // namespace gpuwhy::causes
