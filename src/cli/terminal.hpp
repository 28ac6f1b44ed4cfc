#pragma once

#include <string_view>

#include "present/style.hpp"

namespace gpuwhy::cli {

/// Colour only on a terminal, and never with NO_COLOR set.
TextStyle style_for(int fd);

/// Writes to standard output. Throws `Error`.
void print(std::string_view text);

}  // namespace gpuwhy::cli
