#pragma once

#include "analyze/diagnosis.hpp"
#include "analyze/host.hpp"

namespace gpuwhy {

/// The cores that a process may use, by its affinity and its cgroup's quota.
Reading cores_allowed(const Process& process);

/// Fills in a process's use of the CPU during `time`, and what there is to say of it.
void add_cpu_use(const Recording& recording, const Host& host, Interval time, ProcessReport& report);

}  // namespace gpuwhy
