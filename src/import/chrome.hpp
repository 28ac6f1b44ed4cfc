// Traces in Chrome's trace event JSON. Many tools write it, each with its own meaning, and gpuwhy reads two of them.
#pragma once

#include "import/source.hpp"

namespace gpuwhy {

bool is_chrome_trace(Source& source);
Recording read_chrome_trace(Source& source);

}  // namespace gpuwhy
