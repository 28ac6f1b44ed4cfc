// Makes a timeline fit a page. Where short spans have to go, they merge into blocks that keep their totals.
#pragma once

#include <map>

#include "present/html/view.hpp"

namespace gpuwhy::html {

struct Thinning {
  Nanos grain = 1;     ///< Times are rounded to this.
  Nanos block = 0;     ///< The longest block. With 0, nothing is merged.
  IntervalSet detail;  ///< Nothing is merged in this time.
};

struct Block {
  uint64_t count = 0;
  std::map<std::string_view, Nanos> time;  ///< By paint.
};

/// The item of a span that stands for a block.
constexpr Index kBlock = kNoIndex;

struct ThinLane {
  Lane spans;
  std::vector<Block> blocks;
};

/// The most telling first: the findings' instances, the longest gaps, and the start and middle of the steady parts.
std::vector<Nanos> telling_times(const Diagnosis& diagnosis, Interval extent);

size_t count_spans(const View& view);

/// Leaves about `most_spans`, around the findings, the longest gap, and the start and middle of the steady part.
Thinning thin_to_fit(const Source& source, const View& view, size_t most_spans);

/// No block reaches across the start of an `untraced` time.
ThinLane thin(const Lane& lane, const std::vector<Item>& items, const Thinning& thinning, const IntervalSet& untraced);

}  // namespace gpuwhy::html
