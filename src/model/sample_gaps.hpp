#pragma once

#include <span>

#include "model/intervals.hpp"

namespace gpuwhy {

/// Where sampling stopped: a logger was started again later, a laptop slept, or the clock was put forward. Nothing is
/// known of those times. `times` are those of one GPU's samples, in order.
IntervalSet sample_gaps(std::span<const Nanos> times);

}  // namespace gpuwhy
