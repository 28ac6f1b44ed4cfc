// Has a `gpuwhy run` that is under way trace in full for a while.
#pragma once

#include <sys/types.h>

#include <string>

#include "base/os.hpp"
#include "model/types.hpp"

namespace gpuwhy::cli {

/// To the recorder that is `pid` or one of its ancestors. Empty where there is none.
Fd connect_to_run(pid_t pid);

struct CapturedTime {
  std::string path;  ///< Of the run's recording.
  Nanos from = 0;    ///< Since that began.
};

/// Returns once the file holds that time. Throws `Error`.
CapturedTime capture_from_run(const Fd& recorder, Nanos duration);

}  // namespace gpuwhy::cli
