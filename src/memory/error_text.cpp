#include "memory/error_text.hpp"

#include <cstdlib>
#include <string>

namespace gpuwhy {

Reading requested_in(std::string_view error) {
  for (const std::string_view words : {"to allocate ", "allocating "}) {
    const size_t found = error.find(words);
    if (found == std::string_view::npos) continue;
    std::string rest(error.substr(found + words.size()));
    std::erase_if(rest, [](char letter) { return letter == ',' || letter == ' '; });
    char* unit = nullptr;
    const double number = std::strtod(rest.c_str(), &unit);
    const size_t power = *unit != 0 && unit[1] == 'i' ? std::string_view(" KMGT").find(*unit) : 0;
    if (number > 0 && std::isfinite(number) && power != std::string_view::npos)
      return std::round(std::ldexp(number, 10 * static_cast<int>(power)));
  }
  return {};
}

}  // namespace gpuwhy
