#pragma once

#include <map>
#include <string>
#include <utility>

namespace gpuwhy {

/// A GPU's name, and its fixed limits by name, in NVML's units. Those that the driver does not give are left out.
/// Throws `Error` where there is no such GPU.
std::pair<std::string, std::map<std::string, double>> gpu_limits(unsigned index);

}  // namespace gpuwhy
