#include "import/log_cells.hpp"

#include <boost/tokenizer.hpp>
#include <fmt/core.h>

#include "base/text.hpp"

namespace gpuwhy::logs {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }

}  // namespace

Cells cells_of(std::string_view line, char separator) {
  Cells cells;
  if (separator == ' ') {
    for (const std::string_view word : split(line, " \t")) cells.emplace_back(word);
    return cells;
  }
  using Rules = boost::escaped_list_separator<char>;
  const Rules rules("", std::string(1, separator), "\"");  // CSV has no escape character.
  for (const std::string& cell : boost::tokenizer<Rules, std::string_view::iterator>(line, rules))
    cells.emplace_back(trim(cell));
  return cells;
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
