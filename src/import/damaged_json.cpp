#include "import/damaged_json.hpp"

#include <fmt/core.h>
#include <simdjson.h>

#include <vector>

#include "base/text.hpp"

namespace gpuwhy::chrome {
namespace {

constexpr size_t kNone = std::string_view::npos;
constexpr std::string_view kSpace = " \t\r\n";
constexpr std::string_view kSpaceOrComma = " \t\r\n,";

/// Every event has this key once.
constexpr std::string_view kPhase = "\"ph\"";

struct Field {
  std::string_view key;    ///< With its quotes.
  std::string_view value;  ///< All up to the next key, so with any comma and closing braces.
};

/// A key is a word or a few in quotes, after a brace, a comma or a space, and before a colon.
std::vector<Field> fields_of(std::string_view text) {
  std::vector<Field> fields;
  for (size_t open = text.find('"', 1); open != kNone; open = text.find('"', open + 1)) {
    if (text[open - 1] != '{' && !contains(kSpaceOrComma, text.substr(open - 1, 1))) continue;
    const size_t close = text.find_first_of("\"\\\t\r\n{},", open + 1);
    const size_t colon = close != kNone && text[close] == '"' ? text.find_first_not_of(kSpace, close + 1) : kNone;
    if (colon == kNone || text[colon] != ':') continue;
    if (!fields.empty()) fields.back().value.remove_suffix(text.size() - open);
    fields.push_back({text.substr(open, close + 1 - open), text.substr(colon + 1)});
    open = colon;
  }
  return fields;
}

std::string escaped(std::string_view text) {
  std::string result;
  for (const char c : text) {
    const bool special = c == '"' || c == '\\' || static_cast<unsigned char>(c) < ' ';
    result += special ? fmt::format("\\u{:04x}", static_cast<int>(c)) : std::string(1, c);
  }
  return result;
}

std::string repaired_value(std::string_view value, simdjson::dom::parser& parser) {
  if (parser.parse(value.data(), value.size()).error() == simdjson::SUCCESS) return std::string(value);
  if (!value.starts_with('"')) return "null";
  value.remove_prefix(1);
  return '"' + escaped(value.substr(0, value.rfind('"'))) + '"';
}

}  // namespace

size_t length_until_next_event(std::string_view text) {
  const size_t own = text.find(kPhase);
  for (size_t from = own, next = 0; from != kNone; from = next) {
    next = text.find(kPhase, from + 1);
    if (next == kNone) break;
    const std::string_view between = text.substr(from, next - from);
    for (size_t open = between.rfind('{'); open != kNone; open = between.rfind('{', open - 1)) {
      const size_t close = between.find_last_not_of(kSpaceOrComma, open - 1);
      if (between[close] == '}') return from + close + 1;
    }
  }
  return kNone;
}

std::string repaired(std::string_view object) {
  const std::string text = valid_utf8(object);
  simdjson::dom::parser parser;
  std::string outer;
  std::string arguments;
  bool in_arguments = false;
  int phases = 0;
  for (const auto& [key, rest] : fields_of(text)) {
    const std::string_view value = trim(rest.substr(0, rest.find_last_not_of(" \t\r\n,}") + 1));
    const bool closes = contains(rest.substr(rest.find_last_not_of(" \t\r\n,}") + 1), "}");
    if (key == "\"args\"") {
      in_arguments = !closes;
      continue;
    }
    phases += key == kPhase && !in_arguments ? 1 : 0;
    const bool is_nested_name = key == "\"name\"" && contains(outer, "\"name\":");
    (in_arguments || is_nested_name ? arguments : outer) += fmt::format("{}:{},", key, repaired_value(value, parser));
    in_arguments &= !closes;
  }
  if (phases > 1 || outer.empty()) return {};
  if (!arguments.empty()) arguments.pop_back();
  return fmt::format("{{{}\"args\":{{{}}}}}", outer, arguments);
}

}  // namespace gpuwhy::chrome
