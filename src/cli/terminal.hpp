#pragma once

#include <string_view>

#include "present/style.hpp"

namespace gpuwhy::cli {

/// Colour only on a terminal, and never with NO_COLOR set.
TextStyle style_for(int fd);

/// Writes to standard output. Throws `Error`.
void print(std::string_view text);

/// Writes a line to standard error, under gpuwhy's name.
void say(std::string_view sentence);

}  // namespace gpuwhy::cli
