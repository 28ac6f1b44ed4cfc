// Rows to and from a chunk's payload: one column after another, each a run of variable-length integers.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "model/schema.hpp"

namespace gpuwhy::format {

/// Appends columns to a payload. Values arrive as 64-bit patterns, so that one function serves every table.
class ColumnWriter {
 public:
  void integers(std::span<const uint64_t> values, Coding coding);
  void readings(std::span<const Reading> values, Coding coding);
  void text(std::string_view value);
  const std::string& payload() const { return payload_; }

 private:
  void finish_column(Coding coding, uint8_t decimals);

  std::string payload_;
  std::string column_;
  std::vector<uint64_t> first_;
};

/// Takes columns off a payload. Throws `Error` where it is malformed.
class ColumnReader {
 public:
  ColumnReader(std::string_view payload, size_t rows) : rest_(payload), rows_(rows) {}

  /// Each gives the next column, or nothing where the file is older than that column.
  std::span<const uint64_t> integers();
  std::string_view text();

  /// The same, with unknown for what nothing can measure: a value that is too large to have been written, or that is
  /// negative and no temperature.
  std::span<const Reading> readings(bool in_celsius);

 private:
  std::string_view rest_;
  size_t rows_;
  std::vector<uint64_t> integers_;
  std::vector<Reading> readings_;
  std::vector<uint64_t> first_;
};

template <class Row>
std::string encode(std::span<const Row> rows) {
  ColumnWriter writer;
  std::vector<uint64_t> integers(rows.size());
  std::vector<Reading> readings(rows.size());
  Columns<Row>::each([&]<class Value>(const char*, Value Row::* member, Coding coding) {
    if constexpr (std::is_same_v<Value, Reading>) {
      for (size_t i = 0; i < rows.size(); ++i) readings[i] = rows[i].*member;
      writer.readings(readings, coding);
    } else {
      for (size_t i = 0; i < rows.size(); ++i) integers[i] = static_cast<uint64_t>(rows[i].*member);
      writer.integers(integers, coding);
    }
  });
  return writer.payload();
}

/// Fills `rows`, which hold default values on entry.
template <class Row>
void decode(std::string_view payload, std::span<Row> rows) {
  ColumnReader reader(payload, rows.size());
  Columns<Row>::each([&]<class Value>([[maybe_unused]] const char* name, Value Row::* member, Coding) {
    if constexpr (std::is_same_v<Value, Reading>) {
      const auto values = reader.readings(std::string_view(name).ends_with("_c"));
      for (size_t i = 0; i < values.size(); ++i) rows[i].*member = values[i];
    } else {
      const auto values = reader.integers();
      for (size_t i = 0; i < values.size(); ++i) rows[i].*member = static_cast<Value>(values[i]);
    }
  });
}

}  // namespace gpuwhy::format
