#include "import/log_text.hpp"

#include <fmt/core.h>
#include <iconv.h>

#include "base/text.hpp"

namespace gpuwhy::logs {
namespace {

/// As far as it is valid, since the file may be cut.
std::string from_utf16(std::string_view bytes, const char* encoding) {
  const iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(converter) == -1) throw Error("it is UTF-16, which this machine cannot convert");
  std::string text(bytes.size() * 2, '\0');
  char* in = const_cast<char*>(bytes.data());
  char* out = text.data();
  size_t in_left = bytes.size();
  size_t out_left = text.size();
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  text.resize(text.size() - out_left);
  return text;
}

const char* utf16_encoding(std::string_view bytes) {
  if (bytes.size() < 4) return nullptr;
  if (bytes.starts_with("\xFF\xFE") || (bytes[0] != 0 && bytes[1] == 0 && bytes[3] == 0)) return "UTF-16LE";
  return bytes.starts_with("\xFE\xFF") || (bytes[0] == 0 && bytes[1] != 0 && bytes[2] == 0) ? "UTF-16BE" : nullptr;
}

bool is_digit(char c) { return c >= '0' && c <= '9'; }

}  // namespace

std::string decode(std::string_view bytes) {
  // Files that were joined have a byte order mark in the middle, and a crash can leave zeros at the end.
  constexpr std::pair<std::string_view, std::string_view> kReplaced[] = {
      {"\r\r\n", "\n"}, {"\r\n", "\n"},  {"\r", "\n"}, {"\uFEFF", ""},
      {"\u00A0", " "},  {"\u202F", " "}, {"\x1A", ""}, {{"\0", 1}, ""}};
  const char* const encoding = utf16_encoding(bytes);
  const std::string converted = encoding != nullptr ? from_utf16(bytes, encoding) : std::string();
  std::string_view rest = encoding != nullptr ? converted : bytes;
  std::string text;
  text.reserve(rest.size());
  while (!rest.empty()) {
    const auto* const found =
        rest[0] >= ' ' && rest[0] <= '~'
            ? std::end(kReplaced)
            : std::ranges::find_if(kReplaced, [&](const auto& entry) { return rest.starts_with(entry.first); });
    text += found != std::end(kReplaced) ? found->second : rest.substr(0, 1);
    rest.remove_prefix(found != std::end(kReplaced) ? found->first.size() : 1);
  }
  return text;
}

std::vector<std::string_view> lines_of(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    lines.push_back(text.substr(0, text.find('\n')));
    text.remove_prefix(std::min(lines.back().size() + 1, text.size()));
  }
  return lines;
}

std::vector<std::string_view> cells_of(std::string_view line, std::string_view separator) {
  if (separator == " ") return split(line, " \t");
  std::vector<std::string_view> cells;
  for (;;) {
    const size_t open = line.find_first_not_of(' ');
    const size_t close = open != std::string_view::npos && line[open] == '"' ? line.find('"', open + 1) : 0;
    const size_t end = line.find(separator, close != std::string_view::npos ? close : 0);
    std::string_view cell = trim(line.substr(0, end));
    if (cell.size() >= 2 && cell.front() == '"' && cell.back() == '"') cell = trim(cell.substr(1, cell.size() - 2));
    cells.push_back(cell);
    if (end == std::string_view::npos) return cells;
    line.remove_prefix(end + separator.size());
  }
}

bool is_unknown(std::string_view cell) {
  if (cell.empty() || cell[0] == '[' || cell[0] == '#') return true;
  if (is_digit(cell[0])) return false;
  const std::string text = lower_case(cell);
  return text == "-" || text == "--" || text == "\u2013" || text == "\u2014" || text == "?" || text == "na" ||
         starts_with_any(text,
                         {"n/a", "n.a", "nan", "null", "none", "err", "not supported", "unknown", "insufficient"});
}

Quantity parse_quantity(std::string_view cell, Digits digits) {
  size_t length = std::min(cell.find_first_not_of("0123456789.,' +-"), cell.size());
  if (length + 1 < cell.size() && (cell[length] == 'e' || cell[length] == 'E'))
    length = std::min(cell.find_first_not_of("0123456789+-", length + 1), cell.size());
  std::string number(cell.substr(0, length));
  std::erase_if(number, [](char c) { return c == ' ' || c == '\''; });
  if (number.starts_with('+')) number.erase(0, 1);

  if (const size_t last = number.find_last_of(".,"); last != std::string::npos) {
    const size_t first = number.find_first_of(".,");
    const bool could_group = first >= 1 && first <= 3 && number[0] != '0' && number.size() - last == 4 &&
                             number[first] == number[last] && is_digit(number[last + 2]);
    if (could_group && first == last && first == 1 && digits == Digits::decimals) {
      throw Ambiguity(
          fmt::format("`{}` could have decimals or thousands. Save the column without thousands separators", cell));
    }
    const bool groups = could_group && (first != last || digits == Digits::whole);
    if (!groups) number[last] = '\n';
    std::erase_if(number, [](char c) { return c == '.' || c == ','; });
    std::ranges::replace(number, '\n', '.');
  }
  Quantity quantity{.unit = trim(cell.substr(length))};
  const auto [end, error] = std::from_chars(number.data(), number.data() + number.size(), quantity.value);
  if (error != std::errc{} || end != number.data() + number.size())
    throw Error(fmt::format("`{}` is not a number", cell));
  return quantity;
}

}  // namespace gpuwhy::logs
