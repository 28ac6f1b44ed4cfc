#pragma once

#include <string>

#include "cli/loader.hpp"
#include "model/select.hpp"

namespace gpuwhy::cli {

/// Writes the page of a part of the file `input`: to `out`, or where that is empty beside the input, under a name that
/// replaces nothing but an earlier page of that input. "-" is standard output. Throws `Error`, also where `out` exists
/// and is not a page, since that could be a recording.
void write_html(const std::string& input, const std::string& out, const Part& part, const Loader& loader);

}  // namespace gpuwhy::cli
