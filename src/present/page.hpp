#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "present/style.hpp"

namespace gpuwhy {

enum class Tone : uint8_t { plain, strong, faint, good, bad, code };

/// Text for a terminal. Whatever is put on it is made printable and kept within its width.
class Page {
 public:
  explicit Page(TextStyle style) : style_(style) {}

  /// Continues the current line, cutting what does not fit.
  Page& put(std::string_view text, Tone tone = Tone::plain);
  void end_line();

  /// Wraps `text` at spaces, with `label` before its first line and as much indentation before the others.
  void paragraph(std::string_view label, std::string_view text, Tone tone = Tone::plain, Tone label_tone = Tone::faint);

  /// The first row is the heading. The last column is set left and takes what room remains; the others are set right.
  void table(const std::vector<std::vector<std::string>>& rows);

  /// An empty line, unless there is one already.
  void skip_line();

  size_t lines() const { return lines_; }
  size_t width() const { return style_.width; }
  const std::string& text() const { return text_; }

 private:
  TextStyle style_;
  std::string text_;
  size_t column_ = 0;
  size_t lines_ = 0;
};

std::string pad_right(std::string_view text, size_t width);
std::string pad_left(std::string_view text, size_t width);

}  // namespace gpuwhy
