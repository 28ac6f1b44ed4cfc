#pragma once

#include <string>
#include <vector>

namespace gpuwhy::cli {

/// Becomes the Python package's command `gpuwhy-NAME`, from beside `gpuwhy` or from the PATH. Throws `Error`.
[[noreturn]] void become_package_command(const std::string& name, std::vector<std::string> arguments);

}  // namespace gpuwhy::cli
