#pragma once

#include "analyze/diagnosis.hpp"
#include "analyze/timeline.hpp"

namespace gpuwhy {

/// Fills in the counts, the times and the tables of kernels, copies and ranges.
void add_totals(const Timeline& timeline, TraceSummary& summary);

}  // namespace gpuwhy
