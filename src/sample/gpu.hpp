#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "model/entities.hpp"
#include "model/events.hpp"

struct nvmlDevice_st;

namespace gpuwhy {

class Gpm;
class GpuProcesses;
class NvLinks;
class Nvml;

/// A device with its text, before that is interned.
struct DeviceDescription {
  std::string name;
  std::string uuid;
  std::string pci_bus;  ///< As sysfs spells it: 0000:3b:00.0
  Device device;
  std::string near_cpus;
};

struct NvLinkDescription {
  NvLink link;
  std::string peer_pci_bus;
};

/// A whole GPU, or one MIG instance of it.
struct GpuHandle {
  unsigned index = 0;
  nvmlDevice_st* board = nullptr;  ///< Has the power, the clocks and the links.
  nvmlDevice_st* own = nullptr;    ///< Has the memory and the processes.
  int32_t mig_instance = -1;
  std::optional<unsigned> gpu_instance;  ///< The id by which events and GPM know a MIG instance.
};

/// For the calls that take milliseconds. Just under a second, so that samples a second apart all have them.
constexpr Nanos kSlowPeriod = 950 * kMillisecond;

/// Reads one GPU through NVML. Whatever the driver does not give stays unknown.
class Gpu {
 public:
  struct Readings {
    Sample sample;
    std::vector<NvLinkSample> nvlinks;
    bool lost = false;          ///< The driver can no longer reach it.
    Reading implausible_watts;  ///< What the driver gave for the power, where that cannot be true.
  };

  Gpu(Nvml& nvml, const GpuHandle& handle);
  Gpu(Gpu&&) noexcept;
  ~Gpu();

  const GpuHandle& handle() const { return handle_; }
  const DeviceDescription& description() const { return description_; }

  /// The cheap metrics, and those costly ones that are due. `last` makes the counters due.
  Readings sample(Nanos now, bool last = false);

  /// Leaves out the counters of energy and of throttled time, which take longer than all the rest together.
  void skip_counters() { counters_ = false; }

  /// The NVLinks that samples have shown to be new or newly up since the last call.
  std::vector<NvLinkDescription> new_nvlinks(Nanos now);

  GpuProcesses& processes() { return *processes_; }

  /// On a GPU without GPM, measures PCIe traffic for the next sample if that is due. True if it did, which takes 40 ms.
  bool measure_pcie(Nanos now);

 private:
  void describe();
  void find_node();
  Reading read_power();
  void check(Readings& readings);
  void read_memory(Sample& sample);
  void read_slow(Sample& sample);
  void read_throttle_counters(Sample& sample);

  Nvml& nvml_;
  GpuHandle handle_;
  DeviceDescription description_;
  std::unique_ptr<Gpm> gpm_;
  std::unique_ptr<NvLinks> nvlinks_;  ///< Null for a MIG instance.
  std::unique_ptr<GpuProcesses> processes_;
  bool counters_ = true;
  Nanos slow_due_ = 0;
  Nanos pcie_due_ = 0;
  Reading power_limit_w_;
  Reading pcie_tx_;
  Reading pcie_rx_;
};

struct OpenGpus {
  std::vector<Gpu> gpus;              ///< A GPU in MIG mode gives way to its instances.
  std::vector<unsigned> lost;         ///< The indices of those that the driver counts and cannot reach.
  std::vector<std::string> problems;  ///< A sentence on each that could not be opened.
};

OpenGpus open_gpus(Nvml& nvml);

/// Whether two UUIDs name one device. NVML starts a MIG instance's with "MIG-", which CUDA's 16 bytes do not tell.
bool same_uuid(std::string_view one, std::string_view other);

std::string pci_bus_name(unsigned domain, unsigned bus, unsigned device);

}  // namespace gpuwhy
