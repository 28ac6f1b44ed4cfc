#include "present/page.hpp"

#include "base/text.hpp"

namespace gpuwhy {
namespace {

std::string padding(std::string_view text, size_t width) {
  return std::string(width - std::min(width, display_width(text)), ' ');
}

}  // namespace

std::string pad_right(std::string_view text, size_t width) { return std::string(text) + padding(text, width); }
std::string pad_left(std::string_view text, size_t width) { return padding(text, width).append(text); }

Page& Page::put(std::string_view text, Tone tone) {
  constexpr const char* kCodes[] = {"", "\033[1m", "\033[2m", "\033[32m", "\033[33m", "\033[36m"};
  if (column_ >= style_.width) return *this;
  const std::string shown = shorten(printable(text), style_.width - column_);
  column_ += display_width(shown);
  text_ += style_.color && tone != Tone::plain ? kCodes[static_cast<size_t>(tone)] + shown + "\033[0m" : shown;
  return *this;
}

void Page::end_line() {
  while (text_.ends_with(' ')) text_.pop_back();
  text_ += '\n';
  column_ = 0;
  ++lines_;
}

void Page::skip_line() {
  if (!text_.empty() && !text_.ends_with("\n\n")) end_line();
}

void Page::paragraph(std::string_view label, std::string_view text, Tone tone, Tone label_tone) {
  const size_t indent = display_width(label);
  const std::string clean = printable(text);
  std::string line;
  put(label, label_tone);
  for (const std::string_view word : split(clean, " ")) {
    if (!line.empty() && indent + display_width(line) + 1 + display_width(word) > style_.width) {
      put(line, tone).end_line();
      put(std::string(indent, ' '));
      line.clear();
    }
    line.append(line.empty() ? "" : " ").append(word);
  }
  // A word longer than the line, such as a path, is of no use cut.
  if (indent + display_width(line) > style_.width) {
    text_ += line;
  } else {
    put(line, tone);
  }
  end_line();
}

void Page::table(const std::vector<std::vector<std::string>>& rows) {
  std::vector<size_t> widths(rows.front().size());
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], display_width(row[i]));
  }
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) line += "  " + (i + 1 < row.size() ? pad_left(row[i], widths[i]) : row[i]);
    put(line, &row == &rows.front() ? Tone::faint : Tone::plain).end_line();
  }
}

}  // namespace gpuwhy
