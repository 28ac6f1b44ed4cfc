// What a job's launcher says of a process, through its variables.
#pragma once

#include <functional>
#include <string>

#include "model/recording.hpp"

namespace gpuwhy {

struct Launch {
  std::string job;         ///< The scheduler's or launcher's id; empty where there is none.
  int32_t rank = -1;       ///< -1 outside a distributed job.
  int32_t world_size = 0;  ///< 0 is unknown.
};

/// `variable` gives the value of an environment variable, or an empty string.
Launch read_launch(const std::function<std::string(const char*)>& variable);

/// From the variables that a recording keeps of a process; with none, from those of the recorder.
Launch launch_of(const Recording& recording, ProcessId process = {});

/// Keeps the variables that `read_launch` reads, as facts of the whole recording.
void add_launch_facts(Recording& recording, const std::function<std::string(const char*)>& variable);

}  // namespace gpuwhy
