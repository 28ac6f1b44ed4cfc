#pragma once

#include <string_view>

#include "model/recording.hpp"

namespace gpuwhy::format {

/// Whether `bytes` begin as a .gpuwhy file does.
bool is_recording(std::string_view bytes);

/// Reads every whole chunk into a sorted recording, and counts the others among its losses.
/// Throws `Error` for what is not a recording, or is one of a newer format.
Recording read(std::string_view bytes);

}  // namespace gpuwhy::format
