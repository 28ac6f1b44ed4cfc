#pragma once

#include <string>
#include <string_view>

#include "present/style.hpp"

namespace gpuwhy::cli {

/// Colour only on a terminal, and never with NO_COLOR set.
TextStyle style_for(int fd);

/// A number of columns, brought within what a report is laid out for. Throws `Error`.
size_t parse_width(const std::string& text);

/// Writes to standard output. Throws `Error`.
void print(std::string_view text);

/// Writes a line to standard error, under gpuwhy's name.
void say(std::string_view sentence);

}  // namespace gpuwhy::cli
