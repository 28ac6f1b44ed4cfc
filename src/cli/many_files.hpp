// The recordings of one job, given as several files or as a folder.
#pragma once

#include <functional>

#include "analyze/job/job.hpp"
#include "cli/verdict.hpp"

namespace gpuwhy::cli {

/// Whether these are more than one plain file.
bool are_many(const std::vector<std::string>& paths);

/// Reads the files one at a time, and diagnoses the latest run among them. `visit` sees each while it is in memory.
/// Throws `Error` only where none can be read.
job::Job load_job(const std::vector<std::string>& paths, const Loader& loader, const Part& part,
                  const std::function<void(const std::string&, const Diagnosed&)>& visit);

}  // namespace gpuwhy::cli
