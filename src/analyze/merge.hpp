#pragma once

#include "analyze/diagnosis.hpp"

namespace gpuwhy {

/// Adds the figures of a later stretch of the same recording to `whole`; not its findings and notes. Counts and totals
/// add up. Medians, and sentences, are those of the stretch that weighs most.
void merge(Diagnosis& whole, Diagnosis later);

}  // namespace gpuwhy
