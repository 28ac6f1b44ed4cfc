// Where a trace has lost a kernel, the GPU looks idle while that kernel ran, and the host looks guilty of it.
#pragma once

#include "analyze/structure/timeline.hpp"

namespace gpuwhy {

/// The time, outside `timeline.busy`, in which work that the recording lacks may have run.
IntervalSet find_holes(const Timeline& timeline);

}  // namespace gpuwhy
