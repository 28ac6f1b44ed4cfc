// Splits a GPU's work into start-up, steady work and shut-down, and finds its steps.
//
// Steps that the program marks are taken as they are. Otherwise the operations form a sequence of signatures, whose
// period is found by comparing it with itself, shifted. The candidates are the median distances at which a signature
// recurs, and one that occurs once in the chosen period opens each step. Leading steps that run a kernel for the first
// time, or are slow, are start-up.
#pragma once

#include <vector>

#include "analyze/structure/timeline.hpp"

namespace gpuwhy {

/// What a GPU's earlier segments have shown.
struct PhasesSoFar {
  static constexpr uint64_t kMarked = UINT64_MAX;

  bool started = false;  ///< Start-up is over.
  int start_up_segments = 0;
  size_t step_operations = 0;
  uint64_t opener = kMarked;  ///< The `kind_of` the work that opens each step.
};

/// Start-up lasts until a segment shows a loop. Only the recording's last segment has a shut-down.
struct Phases : PhasesSoFar {
  Interval steady;                 ///< Within the timeline's span. Findings concern this part.
  std::vector<Nanos> step_starts;  ///< After start-up, margins included. Empty where nothing repeats.
  std::vector<bool> first_use;     ///< For each of the timeline's work: a kernel that had not run before.
  Interval work_starts;            ///< Work that starts in this is steady, and the segment's own.
};

Phases find_phases(const Timeline& timeline, PhasesSoFar earlier = {});

}  // namespace gpuwhy
