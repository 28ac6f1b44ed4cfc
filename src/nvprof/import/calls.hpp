// The numbers by which nvprof's databases name API calls.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "nvprof/import/profile.hpp"

namespace gpuwhy::nvprof {

/// Where gpuwhy writes the calls that have no number, with their names. nvprof passes over this table.
constexpr std::string_view kNewerCallsTable = "GPUWHY_NEWER_CALLS";

/// Such as "cudaMemcpy". Several numbers can share a name.
std::string call_name(CallId id);

/// The id that nvprof shows under this name. Nothing for the calls that the compiler makes up, which it never showed.
std::optional<CallId> call_id(std::string_view name);

}  // namespace gpuwhy::nvprof
