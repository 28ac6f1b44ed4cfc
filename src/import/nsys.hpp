// What `nsys export --type sqlite` writes. Any table and many columns can be missing.
#pragma once

#include "import/source.hpp"

namespace gpuwhy {

bool is_nsys_export(Source& source);
Recording read_nsys_export(Source& source);

}  // namespace gpuwhy
