#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "record/recorder.hpp"

namespace gpuwhy::cli {

struct ProgramRecording {
  std::vector<std::string> command;
  std::optional<std::string> output;  ///< By default, a new file named after the program.
  bool overwrite = false;
  RecorderOptions options;
  std::vector<int> cpus;  ///< To keep the program on; with none, it has ours.
};

/// From the value of `--trace`. Throws `Error`.
TraceMode parse_trace_mode(const std::string& name);

/// Runs and records a program, calls `present` with the finished file's path, and ends as the program did.
/// Once the program has started, no failure of gpuwhy's changes that.
int record_program(const ProgramRecording& request, const std::function<void(const std::string&)>& present);

/// Prints the verdict on a file that was just recorded, to standard error. Of a job's ranks, only 0 does.
void print_verdict(const std::string& path);

}  // namespace gpuwhy::cli
