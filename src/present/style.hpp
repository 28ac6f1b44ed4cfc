#pragma once

#include <cstddef>

namespace gpuwhy {

struct TextStyle {
  bool color = false;
  size_t width = 100;
};

}  // namespace gpuwhy
