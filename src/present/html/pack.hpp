// The bytes that a page carries. web/unpack.js reads them.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace gpuwhy::html {

/// Columns of integers. Each is stored as planes of bytes, lowest first: the high planes then compress to nothing.
class Columns {
 public:
  /// Gives the column's offset, its length and its number of planes.
  std::array<size_t, 3> add(const std::vector<int64_t>& values);

  /// The length of `json`, `json` and the columns, through zlib and as base64: nothing in it can end an HTML element.
  std::string pack(std::string_view json) const;

 private:
  std::string bytes_;
};

}  // namespace gpuwhy::html
