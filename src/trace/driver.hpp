// Questions to the CUDA driver that the program has loaded. None of them needs or makes a context.
#pragma once

#include <cstdint>

#include "trace/link.hpp"

namespace gpuwhy::trace {

/// 13000 for CUDA 13.0; 0 where no driver is loaded.
int driver_version();

/// Posts what the driver knows of a device. Not to be called from inside cuInit.
void describe_device(Link& link, uint32_t ordinal);

}  // namespace gpuwhy::trace
