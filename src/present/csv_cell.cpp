#include "present/csv_cell.hpp"

#include "base/text.hpp"

namespace gpuwhy {
namespace {

bool is_formula(std::string_view text) { return starts_with_any(trim(text), {"=", "+", "-", "@"}); }

}  // namespace

std::string csv_cell(std::string_view text, bool always_quoted) {
  std::string plain = printable(text);
  if (is_formula(plain)) plain.insert(0, "'");
  if (!always_quoted && plain.find_first_of(",;\"") == std::string::npos) return plain;
  std::string cell = "\"";
  for (const char c : plain) cell.append(c == '"' ? 2 : 1, c);
  return cell + '"';
}

std::string csv_remark(std::string_view sentence) {
  std::string text = printable(sentence);
  for (size_t at = 0; (at = text.find_first_of(",;", at)) != std::string::npos;) {
    const std::string_view cell = std::string_view(text).substr(++at);
    if (is_formula(cell) || trim(cell).starts_with('"')) text.insert(at, "'");
  }
  return text;
}

}  // namespace gpuwhy
