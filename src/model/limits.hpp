#pragma once

#include "base/error.hpp"
#include "model/recording.hpp"

namespace gpuwhy {

/// No recording lasts longer, and no machine stays up longer.
constexpr Nanos kTenYears = Nanos{3650} * 24 * 3600 * kSecond;

/// Whether a file's times can be added and subtracted safely, and are in order.
inline bool is_sound(Nanos time) { return time > -kForever && time < kForever; }
inline bool is_sound(Interval time) { return is_sound(time.start) && time.start <= time.end && is_sound(time.end); }

/// A file has far more GPUs, or lasts far longer, than any real one. The analysis relies on both bounds.
class TooLarge : public Error {
 public:
  using Error::Error;
};

// Each throws `TooLarge`.
void check_devices(size_t count);
void check_length(Nanos length);
void check_limits(const Recording& recording, Interval extent);

}  // namespace gpuwhy
