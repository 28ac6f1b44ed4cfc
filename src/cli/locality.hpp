// NUMA locality: measuring the bandwidth between each node and GPU, and binding a program to its GPUs' node.
#pragma once

#include "sample/topology.hpp"

namespace gpuwhy::cli {

/// The allowed CPUs that are near the GPUs which a program would use; none where it is better left alone.
/// Says on standard error what it chose, or why not.
Cpus choose_near_cpus();

/// Measures copies between each visible GPU and each node, and prints them. False if any could not be measured.
bool print_bandwidth();

}  // namespace gpuwhy::cli
