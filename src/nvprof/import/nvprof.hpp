// nvprof's SQLite databases, of every schema version.
#pragma once

#include "import/source.hpp"
#include "nvprof/import/profile.hpp"

namespace gpuwhy {

bool is_nvprof(Source& source);

/// All that nvprof itself would show, which is more than a recording holds.
nvprof::Profile read_nvprof_profile(Source& source);

}  // namespace gpuwhy
