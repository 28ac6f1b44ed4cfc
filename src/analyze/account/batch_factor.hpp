#pragma once

#include "analyze/memory.hpp"
#include "model/recording.hpp"

namespace gpuwhy {

/// By how much the batch could be multiplied. `reserved` is what the allocator held after the recording's events.
Reading batch_factor(const Recording& recording, ProcessId process, const LiveMemory& live, Reading reserved);

}  // namespace gpuwhy
