// Rows to and from a chunk's payload: one column after another, each a run of variable-length integers.
#pragma once

#include <array>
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

/// Takes columns off a payload, a block of rows at a time, so that those rows stay in the cache while all their columns
/// are filled in. Throws `Error` where it is malformed.
class ColumnReader {
 public:
  static constexpr size_t kBlockRows = 256;

  explicit ColumnReader(std::string_view payload) : rest_(payload) {}

  /// Moves on to the first column of the next rows.
  void next_block(size_t rows);

  /// Each gives the block's next column, or nothing where the file is older than that column.
  std::span<const uint64_t> integers();

  /// The same, with unknown for what nothing can measure: a value that is too large to have been written, or that is
  /// negative and no temperature.
  std::span<const Reading> readings(bool in_celsius);

  std::string_view text();

 private:
  struct Column {
    Coding coding;
    double scale;
    std::string_view bytes;
    uint64_t base = 0;
  };

  /// Null after the last.
  Column* next_column();

  std::string_view rest_;
  std::vector<Column> columns_;
  size_t next_ = 0;
  size_t rows_ = 0;
  bool has_first_ = false;
  std::array<uint64_t, kBlockRows> first_{}, integers_{};
  std::array<Reading, kBlockRows> readings_;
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

/// Appends `count` rows to `table`. It may have some of them when this throws.
template <class Row>
void decode(std::string_view payload, size_t count, std::vector<Row>& table) {
  ColumnReader reader(payload);
  for (size_t block = 0; count > 0; count -= block) {
    block = std::min(count, ColumnReader::kBlockRows);
    reader.next_block(block);
    table.resize(table.size() + block);
    Row* const rows = &table[table.size() - block];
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
}

}  // namespace gpuwhy::format
