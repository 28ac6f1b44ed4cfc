#pragma once

#include "model/recording.hpp"

namespace gpuwhy {

/// No recording lasts longer, and no machine stays up longer.
constexpr Nanos kTenYears = Nanos{3650} * 24 * 3600 * kSecond;

/// Whether a file's times can be added and subtracted safely, and are in order.
inline bool is_sound(Nanos time) { return time > -kForever && time < kForever; }
inline bool is_sound(Interval time) { return is_sound(time.start) && time.start <= time.end && is_sound(time.end); }

/// Throws `Error` for a recording that has far more GPUs, or whose `extent` is far longer, than any real one.
/// The analysis relies on both bounds.
void check_limits(const Recording& recording, Interval extent);

}  // namespace gpuwhy
