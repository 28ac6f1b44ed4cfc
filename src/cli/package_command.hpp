#pragma once

#include <optional>
#include <string>
#include <vector>

namespace gpuwhy::cli {

/// Becomes the Python package's command `gpuwhy-NAME`, from beside `gpuwhy` or from the PATH. Throws `Error`.
[[noreturn]] void become_package_command(const std::string& name, std::vector<std::string> arguments);

/// What that command writes; nothing if it fails, which it has then explained. Call before any thread starts.
std::optional<std::string> ask_package_command(const std::string& name, const std::vector<std::string>& arguments);

}  // namespace gpuwhy::cli
