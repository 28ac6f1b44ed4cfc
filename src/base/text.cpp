#include "base/text.hpp"

#include <unistr.h>
#include <uniwidth.h>

#include <array>
#include <cctype>
#include <functional>

namespace gpuwhy {
namespace {

constexpr ucs4_t kReplacement = 0xFFFD;

/// Removes the first character of `text` and gives it: U+FFFD for bytes that are not UTF-8.
ucs4_t take_character(std::string_view& text) {
  ucs4_t character = 0;
  text.remove_prefix(
      static_cast<size_t>(u8_mbtouc(&character, reinterpret_cast<const uint8_t*>(text.data()), text.size())));
  return character;
}

template <class Change>
std::string with_each_character(std::string_view text, Change change) {
  std::string result;
  result.reserve(text.size());
  while (!text.empty()) {
    std::array<uint8_t, 4> bytes{};
    const int length = u8_uctomb(bytes.data(), change(take_character(text)), bytes.size());
    result.append(bytes.begin(), bytes.begin() + length);
  }
  return result;
}

}  // namespace

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> pieces;
  for (size_t start = text.find_first_not_of(separators); start != std::string_view::npos;) {
    const size_t end = text.find_first_of(separators, start);
    pieces.push_back(text.substr(start, end - start));
    start = text.find_first_not_of(separators, end);
  }
  return pieces;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const size_t start = text.find_first_not_of(kSpace);
  if (start == std::string_view::npos) return {};
  return text.substr(start, text.find_last_not_of(kSpace) - start + 1);
}

std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return result;
}

std::string valid_utf8(std::string_view text) { return with_each_character(text, std::identity()); }

std::string printable(std::string_view text) {
  return with_each_character(text, [](ucs4_t character) -> ucs4_t {
    if (character == '\t' || character == '\n') return ' ';
    return character < 0x20 || (character >= 0x7F && character < 0xA0) ? kReplacement : character;
  });
}

size_t display_width(std::string_view utf8) {
  return static_cast<size_t>(u8_width(reinterpret_cast<const uint8_t*>(utf8.data()), utf8.size(), "UTF-8"));
}

std::string shorten(std::string_view utf8, size_t width) {
  if (display_width(utf8) <= width) return std::string(utf8);
  size_t kept = 0;
  size_t columns = 0;
  for (std::string_view rest = utf8; !rest.empty(); kept = utf8.size() - rest.size()) {
    columns += static_cast<size_t>(std::max(uc_width(take_character(rest), "UTF-8"), 0));
    if (columns >= width) break;
  }
  return std::string(utf8.substr(0, kept)) + "…";
}

std::string bare_function_name(std::string_view demangled) {
  constexpr std::string_view kAnonymous = "(anonymous namespace)::";
  std::string name;
  int depth = 0;
  for (size_t i = 0; i < demangled.size(); ++i) {
    const char c = demangled[i];
    if (demangled.substr(i).starts_with(kAnonymous)) {
      i += kAnonymous.size() - 1;
    } else if (c == '<' || c == '(') {
      ++depth;
    } else if (c == '>' || c == ')') {
      depth = std::max(depth - 1, 0);
    } else if (depth == 0) {
      name += c;
    }
  }
  if (name.ends_with(" const")) name.resize(name.size() - 6);
  // Only a function with parameters has a return type before its last space.
  if (contains(demangled, "(")) name.erase(0, name.rfind(' ') + 1);
  return name.empty() ? std::string(demangled) : name;
}

}  // namespace gpuwhy
