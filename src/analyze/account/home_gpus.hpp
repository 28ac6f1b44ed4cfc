#pragma once

#include <algorithm>
#include <map>
#include <span>

#include "model/recording.hpp"

namespace gpuwhy {

/// With no trace, a process's GPU is the one on which the driver has listed it with the most memory.
class HomeGpus {
 public:
  void add(std::span<const ProcessSample> samples) {
    for (const ProcessSample& sample : samples) {
      if (sample.process == ProcessId::none) continue;
      auto& home = homes_[sample.process];
      home = std::max(home, {sample.memory_bytes.value_or(0), sample.device});
    }
  }

  bool empty() const { return homes_.empty(); }

  /// None for a process that was never listed.
  DeviceId of(ProcessId process) const {
    const auto home = homes_.find(process);
    return home != homes_.end() ? home->second.second : DeviceId::none;
  }

 private:
  std::map<ProcessId, std::pair<double, DeviceId>> homes_;
};

}  // namespace gpuwhy
