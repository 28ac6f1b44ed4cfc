#pragma once

#include <functional>
#include <map>
#include <vector>

#include "record/gpu_watcher.hpp"
#include "record/tenant_names.hpp"
#include "sample/xid.hpp"

namespace gpuwhy {

/// Reads every GPU and puts what it finds in the journal.
class GpuSampler {
 public:
  /// Runs an action unless the journal and the tree may be gone. No call to the driver is made inside one.
  using Guard = std::function<void(const std::function<void()>&)>;

  GpuSampler(Nvml& nvml, Journal& journal, ProcessTree& tree, const SamplingPlan& plan, Guard guard);

  bool has_gpus() const { return !watched_.empty(); }
  bool has_processes() const;

  /// `last` makes the counters due.
  void sample(bool last);

  /// Reads only the processes' memory, and records the lists in which one of them has grown.
  void look_for_peaks();

 private:
  struct Watched {
    Gpu& gpu;
    DeviceId id;
    std::map<uint32_t, double> held;  ///< Bytes by the driver's PID, when last read.
    bool lost = false;
    bool warned_of_power = false;
  };

  void sample(Watched& watched, bool last);
  void put_readings(Watched& watched, Gpu::Readings& readings, const std::vector<NvLinkDescription>& links);
  void put_processes(const Watched& watched, std::vector<ProcessSample>& processes);
  void measure_pcie();
  static void check(const Watched& watched, std::vector<ProcessSample>& processes);
  static bool has_grown(Watched& watched, const std::vector<ProcessSample>& processes);

  Journal& journal_;
  ProcessTree& tree_;
  const SamplingPlan& plan_;
  Guard guard_;
  OpenGpus open_;
  XidListener xids_;
  TenantNames names_;
  std::vector<Watched> watched_;
  size_t pcie_turn_ = 0;
};

}  // namespace gpuwhy
