#pragma once

#include <sys/types.h>

#include <map>
#include <string>
#include <thread>
#include <vector>

#include "record/socket_folder.hpp"

namespace gpuwhy {

/// Brings the tracer into processes that already run. It does so from a thread of its own, since the recorder must
/// answer each tracer meanwhile.
class Visit {
 public:
  Visit(std::vector<pid_t> pids, const std::string& tracer, SocketFolder& folder);

  /// Stops trying. For each process that was not asked to load the tracer, a sentence on why, and on what would help.
  std::map<pid_t, std::string> finish();

 private:
  std::vector<pid_t> pids_;
  std::map<pid_t, std::string> refusals_;
  std::jthread thread_;
};

/// Whether the process has a tracer among its libraries.
bool has_loaded_tracer(pid_t pid);

}  // namespace gpuwhy
