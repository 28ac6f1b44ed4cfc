#pragma once

#include <memory>
#include <string>
#include <vector>

#include "model/entities.hpp"
#include "model/events.hpp"

struct nvmlDevice_st;

namespace gpuwhy {

class Gpm;
class Nvml;

/// A device with its text, before that is interned.
struct DeviceDescription {
  std::string name;
  std::string uuid;
  std::string pci_bus;  ///< As sysfs spells it: 0000:3b:00.0
  Device device;
};

/// Reads one GPU through NVML. Whatever the driver does not give stays unknown.
class Gpu {
 public:
  /// Throws `Error` where the driver gives no handle.
  Gpu(Nvml& nvml, unsigned index);
  Gpu(Gpu&&) noexcept;
  ~Gpu();

  DeviceDescription describe();

  /// The cheap metrics, and those costly ones that are due. `last` makes the counters due.
  Sample sample(Nanos now, bool last = false);

  /// The processes that the driver lists.
  std::vector<ProcessSample> processes(Nanos now);

  /// On a GPU without GPM, measures PCIe traffic for the next sample if that is due. True if it did, which takes 40 ms.
  bool measure_pcie(Nanos now);

 private:
  void read_memory(Sample& sample);
  void read_slow(Sample& sample);
  void add_process_utilization(std::vector<ProcessSample>& processes);

  Nvml& nvml_;
  unsigned index_;
  nvmlDevice_st* handle_ = nullptr;
  std::unique_ptr<Gpm> gpm_;
  Nanos slow_due_ = 0;
  Nanos pcie_due_ = 0;
  Nanos process_utilization_due_ = 0;
  unsigned long long process_utilization_seen_ = 0;
  Reading pcie_tx_;
  Reading pcie_rx_;
};

/// Every GPU that can be opened. A sentence on each of the others goes to `problems`.
std::vector<Gpu> open_gpus(Nvml& nvml, std::vector<std::string>& problems);

/// The driver's version, or nothing.
std::string driver_version(Nvml& nvml);

std::string pci_bus_name(unsigned domain, unsigned bus, unsigned device);

}  // namespace gpuwhy
