#include "sample/gpu.hpp"

#include <fmt/core.h>

#include <array>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"
#include "sample/gpm.hpp"
#include "sample/nvml.hpp"

namespace gpuwhy {
namespace {

/// For the calls that take milliseconds: energy, process utilization, and PCIe throughput without GPM.
constexpr Nanos kSlowPeriod = kSecond;
constexpr double kMilli = 1e-3;

/// NVML's "not available" is all ones, and comes with SUCCESS.
template <class Value>
Reading reading(nvmlReturn_t result, const Value& value, double scale = 1) {
  return result == NVML_SUCCESS && value != static_cast<Value>(-1) ? Reading(static_cast<double>(value) * scale)
                                                                   : Reading();
}

template <class Value, class Ask>
Reading ask(Ask call, double scale) {
  Value value{};
  const nvmlReturn_t result = call(&value);
  return reading(result, value, scale);
}

/// The number that `function(handle_, ..., &number)` gives, times `scale`.
#define READ(Value, scale, function, ...) \
  ask<Value>([&](Value* out) { return NVML_CALL(nvml_, function, handle_ __VA_OPT__(, ) __VA_ARGS__, out); }, scale)

using ListProcesses = decltype(nvmlDeviceGetComputeRunningProcesses_v2);

std::vector<nvmlProcessInfo_t> list_processes(Nvml& nvml, nvmlDevice_t device, const char* name, const char* fallback) {
  constexpr unsigned kMostProcesses = 1U << 16U;
  for (unsigned room = 64; room <= kMostProcesses; room *= 4) {
    // Twice the room that is declared: early R535 drivers wrote larger entries than the header says.
    std::vector<nvmlProcessInfo_t> entries(2UL * room);
    unsigned count = room;
    nvmlReturn_t result = nvml.call<ListProcesses>(name, device, &count, entries.data());
    if (result == NVML_ERROR_FUNCTION_NOT_FOUND)
      result = nvml.call<ListProcesses>(fallback, device, &count, entries.data());
    if (result == NVML_ERROR_INSUFFICIENT_SIZE) continue;
    entries.resize(result == NVML_SUCCESS ? std::min(count, room) : 0);
    return entries;
  }
  return {};
}

}  // namespace

Gpu::Gpu(Nvml& nvml, unsigned index) : nvml_(nvml), index_(index) {
  if (const auto result = NVML_CALL(nvml, nvmlDeviceGetHandleByIndex_v2, index, &handle_); result != NVML_SUCCESS) {
    throw Error(fmt::format("GPU {} is not sampled: {}.", index, nvml.describe(result)));
  }
  gpm_ = std::make_unique<Gpm>(nvml, handle_);
}

Gpu::Gpu(Gpu&&) noexcept = default;
Gpu::~Gpu() = default;

DeviceDescription Gpu::describe() {
  DeviceDescription description;
  std::array<char, NVML_DEVICE_NAME_V2_BUFFER_SIZE + 1> text{};
  if (NVML_CALL(nvml_, nvmlDeviceGetName, handle_, text.data(), NVML_DEVICE_NAME_V2_BUFFER_SIZE) == NVML_SUCCESS) {
    description.name = printable(text.data());
  }
  if (NVML_CALL(nvml_, nvmlDeviceGetUUID, handle_, text.data(), NVML_DEVICE_UUID_V2_BUFFER_SIZE) == NVML_SUCCESS) {
    description.uuid = printable(text.data());
  }
  if (nvmlPciInfo_t pci{}; NVML_CALL(nvml_, nvmlDeviceGetPciInfo_v3, handle_, &pci) == NVML_SUCCESS) {
    description.pci_bus = pci_bus_name(pci.domain, pci.bus, pci.device);
  }

  Device& device = description.device;
  device.index = static_cast<int32_t>(index_);
  int major = 0;
  int minor = 0;
  if (NVML_CALL(nvml_, nvmlDeviceGetCudaComputeCapability, handle_, &major, &minor) == NVML_SUCCESS) {
    device.compute_capability = major + (minor / 10.0);
  }
  if (nvmlMemory_t memory{};
      NVML_CALL(nvml_, nvmlDeviceGetMemoryInfo, handle_, &memory) == NVML_SUCCESS && memory.total > 0) {
    device.memory_bytes = static_cast<double>(memory.total);
  }
  device.max_sm_clock_mhz = READ(unsigned, 1, nvmlDeviceGetMaxClockInfo, NVML_CLOCK_SM);
  device.default_power_limit_w = READ(unsigned, kMilli, nvmlDeviceGetPowerManagementDefaultLimit);
  device.max_pcie_generation = READ(unsigned, 1, nvmlDeviceGetMaxPcieLinkGeneration);
  device.max_pcie_width = READ(unsigned, 1, nvmlDeviceGetMaxPcieLinkWidth);
  return description;
}

Sample Gpu::sample(Nanos now, bool last) {
  Sample sample{.time = now};
  nvmlUtilization_t utilization{};
  const nvmlReturn_t result = NVML_CALL(nvml_, nvmlDeviceGetUtilizationRates, handle_, &utilization);
  sample.utilization_pct = reading(result, utilization.gpu);
  sample.memory_utilization_pct = reading(result, utilization.memory);
  read_memory(sample);
  sample.sm_clock_mhz = READ(unsigned, 1, nvmlDeviceGetClockInfo, NVML_CLOCK_SM);
  sample.memory_clock_mhz = READ(unsigned, 1, nvmlDeviceGetClockInfo, NVML_CLOCK_MEM);
  sample.temperature_c = READ(unsigned, 1, nvmlDeviceGetTemperature, NVML_TEMPERATURE_GPU);
  if (nvmlTemperature_t newer{.version = nvmlTemperature_v1, .sensorType = NVML_TEMPERATURE_GPU};
      !sample.temperature_c) {
    sample.temperature_c = reading(NVML_CALL(nvml_, nvmlDeviceGetTemperatureV, handle_, &newer), newer.temperature);
  }
  sample.power_w = READ(unsigned, kMilli, nvmlDeviceGetPowerUsage);
  sample.clock_reasons = READ(unsigned long long, 1, nvmlDeviceGetCurrentClocksEventReasons);
  if (!sample.clock_reasons)
    sample.clock_reasons = READ(unsigned long long, 1, nvmlDeviceGetCurrentClocksThrottleReasons);
  sample.pcie_tx_bytes_per_s = std::exchange(pcie_tx_, {});
  sample.pcie_rx_bytes_per_s = std::exchange(pcie_rx_, {});
  gpm_->read(sample);
  if (last || now >= slow_due_) read_slow(sample);
  return sample;
}

void Gpu::read_memory(Sample& sample) {
  nvmlMemory_v2_t memory{.version = nvmlMemory_v2};
  if (NVML_CALL(nvml_, nvmlDeviceGetMemoryInfo_v2, handle_, &memory) == NVML_SUCCESS && memory.total > 0) {
    sample.memory_used_bytes = reading(NVML_SUCCESS, memory.used);
    sample.memory_reserved_bytes = reading(NVML_SUCCESS, memory.reserved);
  } else if (nvmlMemory_t old{};
             NVML_CALL(nvml_, nvmlDeviceGetMemoryInfo, handle_, &old) == NVML_SUCCESS && old.total > 0) {
    sample.memory_used_bytes = reading(NVML_SUCCESS, old.used);  // With the reserved part, as that driver's nvidia-smi.
  }
}

void Gpu::read_slow(Sample& sample) {
  slow_due_ = sample.time + kSlowPeriod;
  sample.power_limit_w = READ(unsigned, kMilli, nvmlDeviceGetEnforcedPowerLimit);
  sample.energy_j = READ(unsigned long long, kMilli, nvmlDeviceGetTotalEnergyConsumption);
  sample.pcie_generation = READ(unsigned, 1, nvmlDeviceGetCurrPcieLinkGeneration);
  sample.pcie_width = READ(unsigned, 1, nvmlDeviceGetCurrPcieLinkWidth);
}

bool Gpu::measure_pcie(Nanos now) {
  if (gpm_->supported() || now < pcie_due_) return false;
  constexpr double kKibibyte = 1024;
  pcie_due_ = now + kSlowPeriod;
  pcie_tx_ = READ(unsigned, kKibibyte, nvmlDeviceGetPcieThroughput, NVML_PCIE_UTIL_TX_BYTES);
  pcie_rx_ = READ(unsigned, kKibibyte, nvmlDeviceGetPcieThroughput, NVML_PCIE_UTIL_RX_BYTES);
  return pcie_tx_.known();
}

std::vector<ProcessSample> Gpu::processes(Nanos now) {
  // The _v2 calls come first because _v3 changed its entries' size for a while, under the same name.
  constexpr std::pair<const char*, const char*> kLists[] = {
      {"nvmlDeviceGetComputeRunningProcesses_v2", "nvmlDeviceGetComputeRunningProcesses_v3"},
      {"nvmlDeviceGetGraphicsRunningProcesses_v2", "nvmlDeviceGetGraphicsRunningProcesses_v3"}};
  std::vector<ProcessSample> processes;
  for (const auto& [name, fallback] : kLists) {
    for (const nvmlProcessInfo_t& entry : list_processes(nvml_, handle_, name, fallback)) {
      const bool listed = std::ranges::find(processes, entry.pid, &ProcessSample::driver_pid) != processes.end();
      if (listed || entry.pid == 0 || entry.pid > INT32_MAX) continue;
      // A listed process has a context, so 0 bytes is the driver not knowing.
      const Reading memory = entry.usedGpuMemory > 0 ? reading(NVML_SUCCESS, entry.usedGpuMemory) : Reading();
      processes.push_back({.time = now, .driver_pid = entry.pid, .memory_bytes = memory});
    }
  }
  if (processes.size() > 1 && now >= process_utilization_due_) {
    process_utilization_due_ = now + kSlowPeriod;
    add_process_utilization(processes);
  }
  return processes;
}

void Gpu::add_process_utilization(std::vector<ProcessSample>& processes) {
  std::vector<nvmlProcessUtilizationSample_t> entries(1024);
  auto count = static_cast<unsigned>(entries.size());
  if (NVML_CALL(nvml_, nvmlDeviceGetProcessUtilization, handle_, entries.data(), &count, process_utilization_seen_) !=
      NVML_SUCCESS) {
    return;
  }
  entries.resize(std::min<size_t>(count, entries.size()));
  for (const nvmlProcessUtilizationSample_t& entry : entries) {
    process_utilization_seen_ = std::max(process_utilization_seen_, entry.timeStamp);
    const auto process = std::ranges::find(processes, entry.pid, &ProcessSample::driver_pid);
    if (process != processes.end()) process->utilization_pct = reading(NVML_SUCCESS, entry.smUtil);
  }
}

std::vector<Gpu> open_gpus(Nvml& nvml, std::vector<std::string>& problems) {
  unsigned count = 0;
  if (const nvmlReturn_t result = NVML_CALL(nvml, nvmlDeviceGetCount_v2, &count); result != NVML_SUCCESS) {
    problems.push_back("No samples: the driver would not count its GPUs (" + nvml.describe(result) + ").");
  } else if (count == 0) {
    problems.emplace_back("No samples: the driver shows no GPU.");
  }
  std::vector<Gpu> gpus;
  for (unsigned index = 0; index < count; ++index) {
    try {
      gpus.emplace_back(nvml, index);
    } catch (const Error& error) {
      problems.emplace_back(error.what());
    }
  }
  return gpus;
}

std::string driver_version(Nvml& nvml) {
  std::array<char, NVML_SYSTEM_DRIVER_VERSION_BUFFER_SIZE + 1> text{};
  NVML_CALL(nvml, nvmlSystemGetDriverVersion, text.data(), NVML_SYSTEM_DRIVER_VERSION_BUFFER_SIZE);
  return text.data();
}

std::string pci_bus_name(unsigned domain, unsigned bus, unsigned device) {
  return fmt::format("{:04x}:{:02x}:{:02x}.0", domain, bus, device);
}

}  // namespace gpuwhy
