#pragma once

#include "model/types.hpp"

namespace gpuwhy {

/// The tracer sends -1 for what it does not know.
inline Reading known(int64_t value) { return value >= 0 ? Reading(static_cast<double>(value)) : Reading(); }

}  // namespace gpuwhy
