#include "base/units.hpp"

#include <fmt/core.h>

#include <charconv>
#include <cmath>
#include <span>

#include "base/error.hpp"

namespace gpuwhy {
namespace {

struct Unit {
  std::string_view name;
  double size;
};

constexpr Unit kTimes[] = {{"ns", 1}, {"µs", 1e3}, {"ms", 1e6}, {"s", 1e9}, {"min", 60e9}, {"h", 3600e9}};
constexpr Unit kBytes[] = {{"B", 1}, {"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30}, {"TiB", 0x1p40}};
constexpr Unit kRates[] = {{"B/s", 1}, {"kB/s", 1e3}, {"MB/s", 1e6}, {"GB/s", 1e9}, {"TB/s", 1e12}};

std::string in_largest_unit(double value, std::span<const Unit> units) {
  const Unit* unit = units.data();
  for (const Unit& larger : units) {
    if (std::abs(value) >= larger.size * 0.9995) unit = &larger;
  }
  const double scaled = value / unit->size;
  const int decimals = unit->size == 1 || std::abs(scaled) >= 99.95 ? 0 : std::abs(scaled) >= 9.995 ? 1 : 2;
  return fmt::format("{:.{}f} {}", scaled, decimals, unit->name);
}

}  // namespace

std::string format_time(double nanoseconds) { return in_largest_unit(nanoseconds, kTimes); }
std::string format_bytes(double bytes) { return in_largest_unit(bytes, kBytes); }
std::string format_rate(double bytes_per_second) { return in_largest_unit(bytes_per_second, kRates); }

std::string format_share(double share) {
  if (share > 0 && share <= 0.005) return "<1%";
  if (share < 1 && share >= 0.995) return ">99%";
  return fmt::format("{:.0f}%", share * 100);
}

std::string format_count(uint64_t count) {
  std::string digits = std::to_string(count);
  for (size_t at = digits.size(); at > 3;) digits.insert(at -= 3, ",");
  return digits;
}

std::string format_count(uint64_t count, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", format_count(count), count == 1 ? one : many);
}

int64_t parse_time(std::string_view text) {
  constexpr Unit kSuffixes[] = {{"", 1e9},   {"ns", 1},     {"us", 1e3},   {"ms", 1e6},   {"s", 1e9},
                                {"m", 60e9}, {"min", 60e9}, {"h", 3600e9}, {"d", 86400e9}};
  constexpr double kLongest = 1e18;
  double value = 0;
  const char* const end = text.data() + text.size();
  const auto result = std::from_chars(text.data(), end, value);
  for (const Unit& unit : kSuffixes) {
    const bool matches = result.ec == std::errc{} && std::string_view(result.ptr, end) == unit.name;
    if (matches && value >= 0 && value * unit.size < kLongest) return std::llround(value * unit.size);
  }
  throw Error(fmt::format("'{}' is not a time: give seconds, or a number with ms, s, m, h or d", text));
}

}  // namespace gpuwhy
