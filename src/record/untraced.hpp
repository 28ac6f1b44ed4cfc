// Processes that the tracer did not get into, and why.
#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "model/recording.hpp"

namespace gpuwhy {

/// How the environment that a process began with keeps the tracer out, as the end of a sentence about that process.
/// `needed` are "NAME=value" entries. Nothing where it has them all, or cannot be read.
std::optional<std::string> environment_obstacle(pid_t pid, const std::vector<std::string>& needed);

/// What the tracers of a recording came to.
struct TracerTally {
  std::set<ProcessId> processes;
  bool saw_work = false;
};

/// Adds a notice and a loss where GPU work may have gone untraced, so that it is not taken for no work.
void explain_untraced(Recording& recording, const TracerTally& tracers,
                      const std::map<ProcessId, std::string>& obstacles);

}  // namespace gpuwhy
