#pragma once

#include "analyze/diagnosis.hpp"

namespace gpuwhy {

/// For a traced GPU, says what limits it where it is kept busy, and what its trace cannot show.
void add_limit_and_remarks(const Recording& recording, DeviceReport& report);

}  // namespace gpuwhy
