#pragma once

#include <nlohmann/json_fwd.hpp>

#include "analyze/job/job.hpp"

namespace gpuwhy {

/// The value of a report's `job` key.
nlohmann::ordered_json job_object(const job::Job& job);

/// The object that docs/json.md describes, for several files. `own_reports` has each file's `json_report` by its path;
/// the devices and processes of a file that is not in it are left out.
std::string json_report(const job::Job& job, const std::map<std::string, std::string>& own_reports, int indent = 2);

}  // namespace gpuwhy
