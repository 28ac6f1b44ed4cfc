#include "format/columns.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"

namespace gpuwhy::format {
namespace {

/// Readings are kept to a thousandth, and a column of whole numbers as whole numbers.
constexpr uint8_t kDecimals = 3;
constexpr double kScale = 1000;
constexpr double kLargestReading = 1e15;

uint64_t zigzag(uint64_t value) { return (value << 1U) ^ (0 - (value >> 63U)); }
uint64_t unzigzag(uint64_t value) { return (value >> 1U) ^ (0 - (value & 1U)); }

void put(std::string& out, uint64_t value) {
  for (; value >= 0x80; value >>= 7U) out += static_cast<char>(value | 0x80U);
  out += static_cast<char>(value);
}

uint64_t take(std::string_view& bytes) {
  uint64_t value = 0;
  for (unsigned shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    value |= static_cast<uint64_t>(byte & 0x7FU) << shift;
    if (byte < 0x80) return value;
  }
  throw Error("a column ends inside a number");
}

std::string_view take_bytes(std::string_view& bytes) {
  const uint64_t size = take(bytes);
  if (size > bytes.size()) throw Error("a column is longer than its chunk");
  const std::string_view front = bytes.substr(0, size);
  bytes.remove_prefix(size);
  return front;
}

struct Column {
  Coding coding;
  double scale;
  std::string_view bytes;
};

Column take_column(std::string_view& bytes) {
  const uint64_t style = take(bytes);
  const auto coding = static_cast<Coding>(style & 3U);
  if (coding > Coding::after_first || (style >> 2U != 0 && style >> 2U != kDecimals)) {
    throw Error("a column has an unknown coding");
  }
  return {coding, style >> 2U != 0 ? kScale : 1, take_bytes(bytes)};
}

}  // namespace

void ColumnWriter::finish_column(Coding coding, uint8_t decimals) {
  put(payload_, static_cast<uint64_t>(coding) | static_cast<uint64_t>(decimals) << 2U);
  text(column_);
  column_.clear();
}

void ColumnWriter::integers(std::span<const uint64_t> values, Coding coding) {
  if (payload_.empty()) first_.assign(values.begin(), values.end());
  uint64_t base = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    if (coding == Coding::after_first) base = first_[i];
    put(column_, zigzag(values[i] - base));
    if (coding == Coding::delta) base = values[i];
  }
  finish_column(coding, 0);
}

void ColumnWriter::readings(std::span<const Reading> values, Coding coding) {
  const bool whole = std::ranges::all_of(values, [](Reading r) { return !r || *r == std::floor(*r); });
  uint64_t base = 0;
  for (const Reading reading : values) {
    if (!reading || std::abs(*reading) > kLargestReading) {
      put(column_, 0);
      continue;
    }
    const auto value = static_cast<uint64_t>(std::llround(whole ? *reading : *reading * kScale));
    put(column_, zigzag(value - base) + 1);
    if (coding == Coding::delta) base = value;
  }
  finish_column(coding, whole ? 0 : kDecimals);
}

void ColumnWriter::text(std::string_view value) {
  put(payload_, value.size());
  payload_ += value;
}

std::span<const uint64_t> ColumnReader::integers() {
  if (rest_.empty()) return {};
  Column column = take_column(rest_);
  if (column.coding == Coding::after_first && first_.size() != rows_) throw Error("a column has nothing to follow");
  integers_.resize(rows_);
  uint64_t base = 0;
  for (size_t i = 0; i < rows_; ++i) {
    if (column.coding == Coding::after_first) base = first_[i];
    integers_[i] = base + unzigzag(take(column.bytes));
    if (column.coding == Coding::delta) base = integers_[i];
  }
  if (first_.empty()) first_ = integers_;
  return integers_;
}

std::span<const Reading> ColumnReader::readings(bool in_celsius) {
  if (rest_.empty()) return {};
  Column column = take_column(rest_);
  readings_.assign(rows_, Reading{});
  uint64_t base = 0;
  for (Reading& reading : readings_) {
    const uint64_t stored = take(column.bytes);
    if (stored == 0) continue;
    const uint64_t value = base + unzigzag(stored - 1);
    const double number = static_cast<double>(static_cast<int64_t>(value)) / column.scale;
    if (std::abs(number) <= kLargestReading && (number >= 0 || in_celsius)) reading = number;
    if (column.coding == Coding::delta) base = value;
  }
  return readings_;
}

std::string_view ColumnReader::text() { return take_bytes(rest_); }

}  // namespace gpuwhy::format
