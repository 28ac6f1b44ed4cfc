#pragma once

#include <set>

#include "analyze/diagnosis.hpp"
#include "model/by_device.hpp"

namespace gpuwhy {

struct SampleIndex {
  explicit SampleIndex(const Recording& recording)
      : samples(recording.samples), process_samples(recording.process_samples) {}

  ByDevice<Sample> samples;
  ByDevice<ProcessSample> process_samples;
};

/// Over a device's samples in `time`.
SampleSummary summarize_samples(const Recording& recording, const SampleIndex& index, DeviceId device,
                                Interval time = {-kForever, kForever});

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

Tenants find_tenants(const Recording& recording, const SampleIndex& index, DeviceId device,
                     Interval time = {-kForever, kForever});

}  // namespace gpuwhy
