#pragma once

#include <array>
#include <vector>

#include "sample/gpu.hpp"
#include "sample/nvml.hpp"

namespace gpuwhy {

/// Reads the driver's list of the processes on one GPU.
class GpuProcesses {
 public:
  GpuProcesses(Nvml& nvml, nvmlDevice_t device);

  /// Their memory alone, which costs little. Of the driver's three lists, it skips those that the last sample found
  /// empty.
  std::vector<ProcessSample> poll(Nanos now) { return list(now, false); }

  /// With utilization and the driver's own peaks, where those are due. `last` makes the peaks due.
  /// Utilization takes 2 ms, so it is read only where processes share the GPU, and once in `utilization_period`.
  std::vector<ProcessSample> sample(Nanos now, bool last, Nanos utilization_period);

  /// Whether the driver has ever given a list, even an empty one.
  bool answers() const { return answers_; }

  /// Whether the driver keeps each process's peak.
  bool accounting() const { return accounting_; }

 private:
  std::vector<ProcessSample> list(Nanos now, bool every_list);
  std::vector<nvmlProcessInfo_t> entries(const char* name, const char* fallback);
  void add_utilization(std::vector<ProcessSample>& processes);
  Reading accounted_peak(uint32_t pid);

  Nvml& nvml_;
  nvmlDevice_t device_;
  bool accounting_;
  bool may_widen_entries_;
  bool answers_ = false;
  std::array<bool, 3> list_in_use_{};
  Nanos peaks_due_ = 0;
  Nanos utilization_due_ = 0;
  unsigned long long utilization_seen_ = 0;
  std::vector<ProcessSample> before_;
};

}  // namespace gpuwhy
