#pragma once

#include <vector>

#include "model/launches.hpp"

namespace gpuwhy {

/// The launches and copies, as positions in `recording.calls`, that gave a GPU work which the recording lacks.
/// Those at the two ends of a trace, and those that were captured into a graph, have no work and lack none.
std::vector<Index> calls_with_missing_work(const Recording& recording, const CallIndex& index);

}  // namespace gpuwhy
