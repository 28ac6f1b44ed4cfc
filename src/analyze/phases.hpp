#pragma once

#include <vector>

#include "analyze/timeline.hpp"

namespace gpuwhy {

/// A run is start-up, steady work and shut-down. Findings concern the steady part.
struct Phases {
  Interval steady;
  std::vector<Nanos> step_starts;  ///< Within the steady part; empty where nothing repeats.
  size_t step_operations = 0;
  std::vector<bool> first_use;  ///< For each of the timeline's work: a kernel that had not run before.
};

/// `timeline` must have work. One that is `under_way` has no start-up, and one that `goes_on` no shut-down.
Phases find_phases(const Timeline& timeline, bool under_way = false, bool goes_on = false);

}  // namespace gpuwhy
