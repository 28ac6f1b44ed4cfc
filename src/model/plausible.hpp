// The physical ranges of a GPU's readings. A driver can report success and hand over garbage, which then also reaches
// the logs of other tools, and one such value ruins a mean or a maximum.
#pragma once

#include "model/recording.hpp"

namespace gpuwhy {

/// Makes unknown each property that no GPU can have. Call it before the device is used to judge its samples.
void forget_impossible(Device& device);

/// Makes unknown each reading that `device` cannot have given. What is not known of the device narrows no range.
void forget_impossible(Sample& sample, const Device& device);
void forget_impossible(ProcessSample& sample, const Device& device);

/// Whether a GPU's counters can have grown by so much between two readings that lie `length` apart.
bool is_possible_energy(double joules, Nanos length);
bool is_possible_nvlink_traffic(double bytes, Nanos length);  ///< On one link.

/// Makes unknown what is impossible in every sample that has been read from a file.
void forget_impossible(Recording& recording);

}  // namespace gpuwhy
