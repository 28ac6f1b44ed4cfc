// The single gaps and steps that are worth showing.
#pragma once

#include "analyze/diagnosis.hpp"
#include "analyze/host.hpp"
#include "analyze/phases.hpp"

namespace gpuwhy {

/// From `summary.idle`, fills in the longest gaps and the steps.
void add_gaps_and_steps(const Timeline& timeline, const Phases& phases, const Host& host, TraceSummary& summary);

}  // namespace gpuwhy
