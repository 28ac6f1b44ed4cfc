// The fields of nvidia-smi that gpuwhy uses.
#pragma once

#include <string>
#include <string_view>

#include "import/log_cells.hpp"
#include "model/entities.hpp"
#include "model/metrics.hpp"

namespace gpuwhy::smi {

enum class ColumnRole : uint8_t {
  ignored,
  timestamp,
  date,  ///< dmon gives the day and the time apart.
  index,
  count,
  name,
  uuid,
  bus,
  serial,
  host,
  number,
  reasons,  ///< The mask of clock event reasons.
  reason,   ///< One of its bits.
};

struct Field {
  std::string_view names;  ///< Between spaces. Case and punctuation do not count.
  ColumnRole role{};
  Metric::Unit unit{};
  Reading Sample::* reading = nullptr;
  Reading Device::* property = nullptr;
  uint64_t bit = 0;
  bool is_fallback = false;  ///< It counts only where no other field gives its value.
};

struct Column {
  const Field* field = nullptr;  ///< Null for one that gpuwhy does not use.
  std::string label;
  std::string unit;  ///< From the header: "MiB" of "memory.used [MiB]".

  ColumnRole role() const { return field != nullptr ? field->role : ColumnRole::ignored; }
  Error refusal(std::string_view cell) const {
    return Error("`" + std::string(cell) + "` cannot be a value of " + label);
  }
};

/// dmon's names are too short to count unless they come with its `gpu` column.
std::vector<Column> columns_named(const logs::Cells& names);

/// A cell of a numeric column, in the model's unit. Throws `Error`.
Reading read_number(const Column& column, std::string_view cell);

}  // namespace gpuwhy::smi
