#include "nvprof/output/quantity.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace gpuwhy::nvprof {
namespace {

constexpr size_t kLargestScale = 3;
constexpr double kNextUnit = 1000;
constexpr double kSmallestFixed = 0.01;
constexpr double kFirstScientificRate = 10'000;
constexpr int kMostDecimals = 6;

/// It multiplies by the inverse, where dividing would round some halves the other way.
double scaled(const Quantity& quantity) {
  constexpr double kDecimal[] = {1, 1e-3, 1e-6, 1e-9};
  constexpr double kBinary[] = {1, 0x1p-10, 0x1p-20, 0x1p-30};
  return quantity.value * (quantity.measure == Measure::time ? kDecimal : kBinary)[quantity.scale];
}

double rounded(double number, int decimals) {
  const double shift = std::pow(10, decimals);
  return std::floor((number * shift) + 0.5) / shift;
}

/// The point moves a place at a time, and the errors of that decide which way a half goes.
std::string scientific(double number, int decimals) {
  int exponent = 0;
  for (; number >= 10 && std::isfinite(number); ++exponent) number /= 10;
  for (; number < 1; --exponent) number *= 10;
  number = rounded(number, decimals);
  const bool carried = number >= 10;
  return fmt::format("{:.{}f}e{:+03}", carried ? 1 : number, decimals, exponent + (carried ? 1 : 0));
}

bool is_whole(const Quantity& quantity) {
  return (quantity.measure == Measure::time || quantity.measure == Measure::bytes) && quantity.scale == 0 &&
         quantity.value < kNextUnit;
}

}  // namespace

Quantity Quantity::fitted(Measure measure, double value) {
  Quantity quantity{measure, value};
  while (measure != Measure::percent && quantity.scale < kLargestScale && scaled(quantity) >= kNextUnit) {
    ++quantity.scale;
  }
  return quantity;
}

std::string_view Quantity::unit() const {
  constexpr std::string_view kUnits[][kLargestScale + 1] = {
      {}, {"%"}, {"ns", "us", "ms", "s"}, {"B", "KB", "MB", "GB"}, {"B/s", "KB/s", "MB/s", "GB/s"}};
  return kUnits[static_cast<size_t>(measure)][scale];
}

std::string Quantity::digits(size_t width) const {
  if (measure == Measure::percent) return fmt::format("{:.2f}", value);
  if (is_whole(*this)) return std::to_string(static_cast<int>(value));
  const double number = scaled(*this);
  const int room = static_cast<int>(width);
  if (number >= (measure == Measure::rate ? kFirstScientificRate : kNextUnit) ||
      (number > 0 && number < kSmallestFixed)) {
    constexpr int kAroundDecimals = sizeof "1.e+00" - 1;
    return scientific(number, std::max(room - kAroundDecimals, 0));
  }
  const int whole_digits = number >= 1000 ? 4 : number >= 100 ? 3 : number >= 10 ? 2 : 1;
  const int decimals = std::clamp(room - whole_digits - 1, 0, kMostDecimals);
  return fmt::format("{:.{}f}", rounded(number, decimals), decimals).substr(0, width);
}

std::string Quantity::csv_digits() const {
  return is_whole(*this) ? std::to_string(static_cast<int>(value)) : fmt::format("{:.6f}", scaled(*this));
}

}  // namespace gpuwhy::nvprof
