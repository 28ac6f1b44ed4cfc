#pragma once

#include <string>
#include <vector>

namespace gpuwhy {

/// The arguments as one line that a shell would take, with those that look like secrets masked.
std::string recorded_command(const std::vector<std::string>& arguments);

}  // namespace gpuwhy
