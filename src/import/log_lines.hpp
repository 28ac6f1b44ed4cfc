#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "import/input.hpp"

namespace gpuwhy::logs {

/// The lines of a log, one at a time and with any line ends. Throws `Error`.
class LineReader {
 public:
  explicit LineReader(Input& input);

  /// The view lasts until the next call.
  std::optional<std::string_view> next();

  /// Of the last line given, from 1.
  size_t number() const { return number_; }

  /// Whether the file ends in that line, with no line end.
  bool unfinished() const { return unfinished_; }

 private:
  Input& input_;
  std::string text_;
  size_t used_ = 0;
  std::string line_;
  size_t number_ = 0;
  bool unfinished_ = false;
  bool after_return_ = false;
};

/// The lines of a file's head that are not empty, to recognise it by.
std::vector<std::string> first_lines(const Input& input);

}  // namespace gpuwhy::logs
