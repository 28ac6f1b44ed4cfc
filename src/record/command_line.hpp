#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace gpuwhy {

/// The arguments as one line that a shell would take, with those that look like secrets masked.
std::string recorded_command(const std::vector<std::string>& arguments);

/// A line of code, with the literals that look like secrets masked.
std::string recorded_source(std::string_view line);

}  // namespace gpuwhy
