#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/error.hpp"
#include "import/input.hpp"

namespace gpuwhy {

/// A value is longer or deeper than any real one.
class JsonLimit : public Error {
 public:
  using Error::Error;
};

/// Cuts JSON of any size into pieces for a parser, holding little more than one piece at a time. It judges nothing:
/// commas count as white space. A view lasts until the next call.
class JsonStream {
 public:
  explicit JsonStream(Input& input);

  /// Moves past the next character if it is `wanted`.
  bool take(char wanted);

  /// Moves past the next value or key, and returns it. Nothing where the input ends first. Throws `JsonLimit`.
  std::optional<std::string_view> value();

  /// The next `size` bytes after any white space, or as many as are left. Throws `JsonLimit`.
  std::string_view peek(size_t size);

  /// The length of the value that `text` starts with, by its brackets, or `npos` where it goes on. Throws `JsonLimit`.
  static size_t value_length(std::string_view text);

  /// About `size` bytes, up to what looks like the end of an object that another follows. May be empty or wrong.
  std::string_view likely_objects(size_t size);

  void skip(size_t size) { used_ += size; }
  uint64_t position() const { return dropped_ + used_; }

 private:
  std::string_view rest() const { return {buffer_.data() + used_, filled_ - used_}; }
  bool read_more();
  bool skip_space();

  Input& input_;
  std::string buffer_;
  size_t used_ = 0;
  size_t filled_ = 0;
  uint64_t dropped_ = 0;
};

}  // namespace gpuwhy
