// nvprof's command line.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "nvprof/output/printer.hpp"

namespace gpuwhy::cli {

/// A failure, with the exit status that nvprof has for it.
class NvprofError : public Error {
 public:
  enum Status : uint8_t { no_application = 3, internal = 4, usage = 5, not_started = 13, unreadable = 20 };

  NvprofError(const std::string& message, Status exit_status) : Error(message), status(exit_status) {}
  Status status;
};

struct NvprofRequest {
  std::vector<std::string> command;
  std::optional<std::string> import_path;
  std::optional<std::string> export_pattern;
  std::string log_pattern = "%2";
  nvprof::PrintOptions print;
  std::optional<std::vector<uint32_t>> devices;
  std::optional<Nanos> timeout;
  bool overwrite = false;
  bool from_start = true;
  bool children = false;
  bool work = true;
  bool runtime_calls = true;
  bool driver_calls = true;
  bool sensors = false;
  bool paging = true;
  bool quiet = false;
  bool keep_arguments = false;
  bool help = false;
  bool version = false;
  std::vector<std::string> ignored;  ///< Options that were accepted, and have no effect.

  bool prints() const { return print.gpu_summary || print.api_summary || print.gpu_trace || print.api_trace; }
};

/// Throws `NvprofError`.
NvprofRequest parse_nvprof_request(const std::vector<std::string>& words);

std::string nvprof_help();

/// A file's name with its %p, %h, %q{NAME} and %% filled in. Throws `Error`.
std::string expand_pattern(std::string_view pattern, int32_t pid);

/// Whether the name differs from one process to the next.
inline bool names_each_process(std::string_view pattern) {
  return expand_pattern(pattern, 1) != expand_pattern(pattern, 2);
}

}  // namespace gpuwhy::cli
