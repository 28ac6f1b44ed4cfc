// A profiler times calls on the host's clock and operations on the GPU's, and converts the one to the other. Where the
// conversion is off, kernels seem to start before their launch, or to end after the sync that waited for them. The
// analysis follows each operation back to its launch, and would then blame the wrong thing.
#pragma once

#include "model/recording.hpp"

namespace gpuwhy {

/// Moves the operations of each GPU whose times contradict the calls, by as little as removes the contradiction, and
/// adds a notice. Their lengths stay. One offset serves for all of them, unless the clocks provably drift.
/// The recording need not be sorted, and a sorted one stays so.
void align_clocks(Recording& recording);

}  // namespace gpuwhy
