#pragma once

#include <string>

#include "nvprof/import/profile.hpp"

namespace gpuwhy::nvprof {

/// Writes the SQLite database that nvprof and the Visual Profiler read, into an empty file. Throws `Error`.
void write_database(const Profile& profile, const std::string& path);

}  // namespace gpuwhy::nvprof
