// The cells of a log, as nvidia-smi writes them and as a spreadsheet saves them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.hpp"

namespace gpuwhy::logs {

/// Text that can be read in two ways. Unlike a line that cannot be read at all, it is never skipped.
class Ambiguity : public Error {
 public:
  using Error::Error;
};

using Cells = std::vector<std::string>;

/// The trimmed and unquoted cells of a line. A `separator` of ' ' is any run of white space.
Cells cells_of(std::string_view line, char separator);

/// Whether a cell says that there is no value: "[N/A]", "-", "ERR!" and the like.
bool is_unknown(std::string_view cell);

/// What nvidia-smi writes in a column, which tells what a comma or point before three digits is.
enum class Digits : uint8_t {
  small,     ///< Under 1000, as a percentage.
  whole,     ///< Whole numbers, as MiB.
  decimals,  ///< Either, as watts.
};

struct Quantity {
  double value = 0;
  std::string_view unit;
};

/// "1,024 MiB", "120,73 W" or "5%". Throws `Error`.
Quantity parse_quantity(std::string_view cell, Digits digits);

}  // namespace gpuwhy::logs
