#pragma once

#include <string>

#include "model/recording.hpp"

namespace gpuwhy {

/// Reads any file that gpuwhy knows, recognised by its content, into a sorted recording. Throws `Error`.
Recording load(const std::string& path);

}  // namespace gpuwhy
