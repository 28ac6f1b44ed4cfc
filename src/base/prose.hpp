#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace gpuwhy {

/// "a, b or c", where `before_last` is " or ".
inline std::string listed(const std::vector<std::string>& words, std::string_view before_last) {
  std::string text;
  for (size_t i = 0; i < words.size(); ++i)
    text.append(i == 0 ? "" : i + 1 < words.size() ? ", " : before_last).append(words[i]);
  return text;
}

}  // namespace gpuwhy
