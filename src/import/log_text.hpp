// Text and numbers as they come back from Windows, an editor or a spreadsheet.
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

/// UTF-8 with "\n" after each line and plain spaces, from UTF-8 or UTF-16 with any line ends.
std::string decode(std::string_view bytes);

std::vector<std::string_view> lines_of(std::string_view text);

/// The trimmed and unquoted cells of a line. A `separator` of " " is any run of white space.
std::vector<std::string_view> cells_of(std::string_view line, std::string_view separator);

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
