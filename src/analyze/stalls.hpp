// Stalls that fall between the traced windows, and so show only in the samples.
#pragma once

#include "analyze/diagnosis.hpp"
#include "analyze/host.hpp"
#include "analyze/timeline.hpp"

namespace gpuwhy {

/// Fills in `trace.stalls`, and adds a verdict for each of their causes that the windows understate.
void add_stalls(const Timeline& timeline, const Host& host, TraceSummary& trace, std::vector<Finding>& verdicts);

}  // namespace gpuwhy
