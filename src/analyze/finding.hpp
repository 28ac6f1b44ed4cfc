#pragma once

#include <span>

#include "analyze/cause.hpp"
#include "analyze/statement.hpp"
#include "model/recording.hpp"

namespace gpuwhy {

/// A frame, spelled out.
struct Place {
  std::string label;  ///< "train.py:41 in step", which is also what ranks compare. Empty for no place.
  std::string file, function, source, module;
  uint32_t line = 0;
  FrameId frame{};  ///< In the recording that it came from.
};

Place place_of(const Recording& recording, FrameId frame);

/// The fix. Its figures are its parameters, and docs/causes.md lists both.
using Remedy = Statement;

/// One cause of lost time, in one recording or in a job of many. It needs no recording to be shown.
struct Finding {
  Cause cause{};
  std::optional<double> saving;  ///< The share of the steady time that the fix would save.
  Reading saving_ns;             ///< The same over this recording, between its windows too.
  bool saving_is_bound = false;  ///< It comes from samples alone, and is the most that the fix could save.
  double at_stake = 0;           ///< Ranks one that has no saving.
  std::string phase;             ///< The name of the one that it concerns most.
  Place where;
  std::vector<Statement> evidence;  ///< The first decides the headline.
  Remedy remedy;
  bool note_only = false;  ///< It is how the hardware is meant to work, or concerns too few ranks to matter.
  Cause own_cause{};       ///< For a straggler, why it is late.

  // In the recording that it came from.
  DeviceId device{};
  ProcessId process{};
  std::optional<Interval> example;  ///< A typical instance.

  // In any job.
  int32_t pid = 0;
  int32_t device_index = -1;
  std::string host;
  std::vector<int32_t> ranks;     ///< Those that it concerns.
  std::vector<std::string> gpus;  ///< The `job::Gpu::key` of those that lose time to it; empty for all.
};

/// Whether one of `others` takes precedence over it.
bool yields(const Finding& finding, std::span<const Finding> others);

/// Drops what is too small to mention, and what another of them takes precedence over.
void apply_precedence(std::vector<Finding>& candidates);

struct Ranking {
  std::vector<Finding> findings;  ///< Largest saving first.
  std::vector<Finding> notes;     ///< Causes that are real, but save less.
};

Ranking rank(std::vector<Finding> candidates);

}  // namespace gpuwhy
