// Numbers as nvprof writes them, to the last digit.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace gpuwhy::nvprof {

enum class Measure : uint8_t { none, percent, time, bytes, rate };

/// A value in nanoseconds, bytes or bytes a second, and the unit to show it in: 0 for that one, up to 3 for s or GB.
struct Quantity {
  Measure measure{};
  double value = 0;
  size_t scale = 0;

  /// In the unit that suits the value.
  static Quantity fitted(Measure measure, double value);

  std::string_view unit() const;

  /// The number alone, in at most `width` characters.
  std::string digits(size_t width) const;
  std::string with_unit(size_t width) const { return digits(width - unit().size()).append(unit()); }
  std::string csv_digits() const;
};

}  // namespace gpuwhy::nvprof
