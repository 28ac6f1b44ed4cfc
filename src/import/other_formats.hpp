#pragma once

#include "import/source.hpp"

namespace gpuwhy {

/// Throws an `Error` that says what the file is and what to do, for the files that people bring and gpuwhy cannot use.
void refuse_known_formats(Source& source);

}  // namespace gpuwhy
