#include "format/columns.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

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

/// Fills `values` with the next numbers.
void take_many(std::string_view& bytes, std::span<uint64_t> values) {
  const auto* next = reinterpret_cast<const uint8_t*>(bytes.data());
  const auto* const end = next + bytes.size();
  // In most columns every number is one byte.
  uint8_t bits = bytes.size() < values.size() ? 0x80 : 0;
  for (size_t i = 0; i < values.size() && bytes.size() >= values.size(); ++i) {
    bits |= next[i];
    values[i] = next[i];
  }
  if (bits < 0x80) return bytes.remove_prefix(values.size());
  for (uint64_t& value : values) {
    value = 0;
    for (unsigned shift = 0;; shift += 7) {
      if (next == end || shift >= 64) throw Error("a column ends inside a number");
      value |= static_cast<uint64_t>(*next & 0x7FU) << shift;
      if (*next++ < 0x80) break;
    }
  }
  bytes.remove_prefix(bytes.size() - static_cast<size_t>(end - next));
}

uint64_t take(std::string_view& bytes) {
  uint64_t value = 0;
  take_many(bytes, {&value, 1});
  return value;
}

std::string_view take_bytes(std::string_view& bytes) {
  const uint64_t size = take(bytes);
  if (size > bytes.size()) throw Error("a column is longer than its chunk");
  const std::string_view front = bytes.substr(0, size);
  bytes.remove_prefix(size);
  return front;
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

void ColumnReader::next_block(size_t rows) {
  next_ = 0;
  rows_ = rows;
  has_first_ = false;
}

ColumnReader::Column* ColumnReader::next_column() {
  if (next_ == columns_.size()) {
    if (rest_.empty()) return nullptr;
    const uint64_t style = take(rest_);
    const auto coding = static_cast<Coding>(style & 3U);
    if (coding > Coding::after_first || (style >> 2U != 0 && style >> 2U != kDecimals))
      throw Error("a column has an unknown coding");
    columns_.push_back({coding, style >> 2U != 0 ? kScale : 1, take_bytes(rest_)});
  }
  return &columns_[next_++];
}

std::span<const uint64_t> ColumnReader::integers() {
  Column* const column = next_column();
  if (column == nullptr) return {};
  if (column->coding == Coding::after_first && !has_first_) throw Error("a column has nothing to follow");
  const std::span values(std::exchange(has_first_, true) ? integers_.data() : first_.data(), rows_);
  take_many(column->bytes, values);
  if (column->coding == Coding::delta) {
    uint64_t base = column->base;
    for (uint64_t& value : values) value = base += unzigzag(value);
    column->base = base;
  } else if (column->coding == Coding::after_first) {
    for (size_t i = 0; i < values.size(); ++i) values[i] = first_[i] + unzigzag(values[i]);
  } else {
    for (uint64_t& value : values) value = unzigzag(value);
  }
  return values;
}

std::span<const Reading> ColumnReader::readings(bool in_celsius) {
  Column* const column = next_column();
  if (column == nullptr) return {};
  take_many(column->bytes, {integers_.data(), rows_});
  for (size_t i = 0; i < rows_; ++i) {
    readings_[i] = {};
    if (integers_[i] == 0) continue;
    const uint64_t value = column->base + unzigzag(integers_[i] - 1);
    const double number = static_cast<double>(static_cast<int64_t>(value)) / column->scale;
    if (std::abs(number) <= kLargestReading && (number >= 0 || in_celsius)) readings_[i] = number;
    if (column->coding == Coding::delta) column->base = value;
  }
  return {readings_.data(), rows_};
}

std::string_view ColumnReader::text() { return take_bytes(rest_); }

}  // namespace gpuwhy::format
