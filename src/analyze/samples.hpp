#pragma once

#include <set>

#include "analyze/diagnosis.hpp"

namespace gpuwhy {

/// Over a device's samples in `time`.
SampleSummary summarize_samples(const Recording& recording, DeviceId device, Interval time = {-kForever, kForever});

/// A sentence on each kind of fault that the device had.
std::vector<std::string> fault_sentences(const Recording& recording, DeviceId device);

/// Whose entries the driver's list of a GPU's processes has.
struct Tenants {
  /// The driver's PIDs that are the recorded program's, with the process that each is.
  std::map<uint32_t, ProcessId> own;

  /// How many are certainly not. In a container the driver may use other PIDs, so this counts those left over.
  size_t others = 0;

  /// Another process is known to have used the GPU, and not only to have held memory on it.
  bool others_computed = false;
};

Tenants find_tenants(const Recording& recording, DeviceId device, Interval time = {-kForever, kForever});

}  // namespace gpuwhy
