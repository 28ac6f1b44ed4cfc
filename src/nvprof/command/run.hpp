#pragma once

#include "nvprof/command/output.hpp"

namespace gpuwhy::cli {

/// Runs the request's program under a full trace, presents each of its processes, and ends as the program did.
int run_under_nvprof(const NvprofRequest& request, NvprofOutput& output);

}  // namespace gpuwhy::cli
