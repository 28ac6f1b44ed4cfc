// Nsight Systems' own files, .nsys-rep and .qdrep. The format is private, so nsys is asked to export them.
#pragma once

#include "import/source.hpp"

namespace gpuwhy {

bool is_nsys_report(Source& source);
Recording read_nsys_report(Source& source);

}  // namespace gpuwhy
