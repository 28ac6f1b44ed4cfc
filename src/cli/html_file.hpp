#pragma once

#include <string>

#include "cli/loader.hpp"
#include "model/select.hpp"

namespace gpuwhy::cli {

/// Writes the page of a part of the file `input`: to `out`, or where that is empty beside the input. "-" is standard
/// output. Throws `Error`, also where a file is there that is not an earlier page, since that could be a recording.
void write_html(const std::string& input, const std::string& out, const Part& part, const Loader& loader);

}  // namespace gpuwhy::cli
