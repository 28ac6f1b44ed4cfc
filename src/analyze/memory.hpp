#pragma once

#include "analyze/diagnosis.hpp"
#include "analyze/host.hpp"
#include "analyze/samples.hpp"
#include "model/launches.hpp"

namespace gpuwhy {

/// Fills in a process's peaks and what there is to say of its memory. `steady` may be empty.
void add_memory(const Recording& recording, const CallIndex& calls, const Host& host,
                const std::map<DeviceId, Tenants>& tenants, Interval steady, ProcessReport& report);

/// The driver's PIDs that were never matched to a process, in their order.
std::vector<UnmatchedProcess> unmatched_processes(const Recording& recording);

}  // namespace gpuwhy
