#pragma once

#include "model/recording.hpp"

namespace gpuwhy {

/// Throws `Error` for a recording that has far more GPUs, or whose `extent` is far longer, than any real one.
/// The analysis relies on both bounds.
void check_limits(const Recording& recording, Interval extent);

}  // namespace gpuwhy
