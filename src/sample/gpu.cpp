// NVML's calls differ in cost by orders of magnitude. The cheap ones are made for every sample, and those that take
// milliseconds once in `kSlowPeriod`. Where drivers differ, one call is tried and then its alternative. A driver can
// report success and give garbage, so every sample passes through `forget_impossible`.
#include "sample/gpu.hpp"

#include <fmt/core.h>

#include <array>
#include <utility>

#include "base/text.hpp"
#include "model/plausible.hpp"
#include "sample/gpm.hpp"
#include "sample/gpu_processes.hpp"
#include "sample/nvlink.hpp"
#include "sample/topology.hpp"

namespace gpuwhy {
namespace {

constexpr double kMilli = 1e-3;

/// Only laptops and integrated GPUs have no limit to read.
constexpr double kMostWattsWithNoLimit = 400;

#define READ(Value, scale, function, ...) \
  NVML_READ(nvml_, Value, scale, function, handle_.board __VA_OPT__(, ) __VA_ARGS__)

std::vector<GpuHandle> mig_instances(Nvml& nvml, const GpuHandle& whole) {
  unsigned mode = 0;
  unsigned pending = 0;
  if (NVML_CALL(nvml, nvmlDeviceGetMigMode, whole.board, &mode, &pending) != 0 || mode != NVML_DEVICE_MIG_ENABLE)
    return {};
  std::vector<GpuHandle> instances;
  const Reading places = NVML_READ(nvml, unsigned, 1, nvmlDeviceGetMaxMigDeviceCount, whole.board);
  for (unsigned place = 0; place < places.value_or(0); ++place) {
    GpuHandle instance = whole;
    if (NVML_CALL(nvml, nvmlDeviceGetMigDeviceHandleByIndex, whole.board, place, &instance.own) != 0) continue;
    instance.mig_instance = static_cast<int32_t>(place);
    if (unsigned id = 0; NVML_CALL(nvml, nvmlDeviceGetGpuInstanceId, instance.own, &id) == 0)
      instance.gpu_instance = id;
    instances.push_back(instance);
  }
  return instances;
}

}  // namespace

Gpu::Gpu(Nvml& nvml, const GpuHandle& handle)
    : nvml_(nvml),
      handle_(handle),
      gpm_(std::make_unique<Gpm>(nvml, handle.board, handle.gpu_instance)),
      nvlinks_(handle.mig_instance < 0 ? std::make_unique<NvLinks>(nvml, handle.board) : nullptr),
      processes_(std::make_unique<GpuProcesses>(nvml, handle.own)) {
  describe();
  forget_impossible(description_.device);
  find_node();
}

Gpu::Gpu(Gpu&&) noexcept = default;
Gpu::~Gpu() = default;

void Gpu::describe() {
  std::array<char, NVML_DEVICE_NAME_V2_BUFFER_SIZE + 1> text{};
  if (NVML_CALL(nvml_, nvmlDeviceGetName, handle_.own, text.data(), NVML_DEVICE_NAME_V2_BUFFER_SIZE) == NVML_SUCCESS) {
    description_.name = printable(text.data());
  }
  if (NVML_CALL(nvml_, nvmlDeviceGetUUID, handle_.own, text.data(), NVML_DEVICE_UUID_V2_BUFFER_SIZE) == NVML_SUCCESS) {
    description_.uuid = printable(text.data());
  }
  if (nvmlPciInfo_t pci{}; NVML_CALL(nvml_, nvmlDeviceGetPciInfo_v3, handle_.board, &pci) == NVML_SUCCESS) {
    description_.pci_bus = pci_bus_name(pci.domain, pci.bus, pci.device);
  }

  Device& device = description_.device;
  device.index = static_cast<int32_t>(handle_.index);
  device.mig_instance = handle_.mig_instance;
  int major = 0;
  int minor = 0;
  if (NVML_CALL(nvml_, nvmlDeviceGetCudaComputeCapability, handle_.board, &major, &minor) == NVML_SUCCESS) {
    device.compute_capability = major + (minor / 10.0);
  }
  device.max_sm_clock_mhz = READ(unsigned, 1, nvmlDeviceGetMaxClockInfo, NVML_CLOCK_SM);
  device.default_power_limit_w = READ(unsigned, kMilli, nvmlDeviceGetPowerManagementDefaultLimit);
  if (nvlinks_) device.nvlink_count = nvlinks_->count();

  nvmlMemory_t memory{};
  const nvmlReturn_t result = NVML_CALL(nvml_, nvmlDeviceGetMemoryInfo, handle_.own, &memory);
  device.shares_memory = result == NVML_ERROR_NOT_SUPPORTED || (result == NVML_SUCCESS && memory.total == 0);
  device.memory_bytes = device.shares_memory ? host_memory().total_bytes : reading(result, memory.total);
  if (device.shares_memory) return;  // It is on the CPU's chip, and what it says of PCIe means nothing.
  device.max_pcie_generation = READ(unsigned, 1, nvmlDeviceGetMaxPcieLinkGeneration);
  device.max_pcie_width = READ(unsigned, 1, nvmlDeviceGetMaxPcieLinkWidth);
  device.own_pcie_generation = READ(unsigned, 1, nvmlDeviceGetGpuMaxPcieLinkGeneration);
}

/// NVML comes before sysfs, whose answer is wrong where the CPU and the GPU are joined by more than PCIe.
void Gpu::find_node() {
  const std::map<uint32_t, Cpus> nodes = numa_nodes();
  std::optional<uint32_t> node;
  unsigned long mask = 0;
  if (nodes.size() == 1) {
    node = nodes.begin()->first;
  } else if (NVML_CALL(nvml_, nvmlDeviceGetMemoryAffinity, handle_.board, 1U, &mask, NVML_AFFINITY_SCOPE_NODE) != 0) {
    node = pci_node(description_.pci_bus);
  } else {
    // The mask can be empty, or hold nodes with no CPU.
    const auto is_near = [&](const auto& each) {
      return each.first < sizeof mask * 8 && (mask >> each.first & 1U) != 0;
    };
    if (std::ranges::count_if(nodes, is_near) == 1) node = std::ranges::find_if(nodes, is_near)->first;
  }
  if (!node || !nodes.contains(*node)) return;
  description_.device.numa_node = *node;
  description_.near_cpus = format_cpus(nodes.at(*node));
}

Gpu::Readings Gpu::sample(Nanos now, bool last) {
  Readings readings{.sample = {.time = now}};
  Sample& sample = readings.sample;
  nvmlUtilization_t utilization{};
  const nvmlReturn_t result = NVML_CALL(nvml_, nvmlDeviceGetUtilizationRates, handle_.own, &utilization);
  readings.lost = result == NVML_ERROR_GPU_IS_LOST;
  if (readings.lost) return readings;
  sample.utilization_pct = reading(result, utilization.gpu);
  sample.memory_utilization_pct = reading(result, utilization.memory);
  read_memory(sample);
  sample.sm_clock_mhz = READ(unsigned, 1, nvmlDeviceGetClockInfo, NVML_CLOCK_SM);
  sample.memory_clock_mhz = READ(unsigned, 1, nvmlDeviceGetClockInfo, NVML_CLOCK_MEM);
  sample.temperature_c = READ(unsigned, 1, nvmlDeviceGetTemperature, NVML_TEMPERATURE_GPU);
  if (nvmlTemperature_t newer{.version = nvmlTemperature_v1, .sensorType = NVML_TEMPERATURE_GPU};
      !sample.temperature_c) {
    sample.temperature_c =
        reading(NVML_CALL(nvml_, nvmlDeviceGetTemperatureV, handle_.board, &newer), newer.temperature);
  }
  sample.power_w = read_power();
  sample.clock_reasons = READ(unsigned long long, 1, nvmlDeviceGetCurrentClocksEventReasons);
  if (!sample.clock_reasons)
    sample.clock_reasons = READ(unsigned long long, 1, nvmlDeviceGetCurrentClocksThrottleReasons);
  sample.pcie_tx_bytes_per_s = std::exchange(pcie_tx_, {});
  sample.pcie_rx_bytes_per_s = std::exchange(pcie_rx_, {});
  gpm_->read(sample);
  if (last || now >= slow_due_) {
    read_slow(sample);
    if (nvlinks_) readings.nvlinks = nvlinks_->read(sample, last);
  }

  check(readings);
  return readings;
}

/// The usual call gives a mean over one second on Ampere and later, which hides peaks and lags behind the work.
Reading Gpu::read_power() {
  const Reading milliwatts = nvml_.field(handle_.board, NVML_FI_DEV_POWER_INSTANT);
  if (*milliwatts > 0 && *milliwatts < UINT32_MAX) return *milliwatts * kMilli;
  return READ(unsigned, kMilli, nvmlDeviceGetPowerUsage);
}

// The power limit is read only once a second, and bounds the power in the samples between, too.
void Gpu::check(Readings& readings) {
  Sample& sample = readings.sample;
  const Reading watts = sample.power_w;
  const bool has_limit = sample.power_limit_w.known();
  if (!has_limit) sample.power_limit_w = power_limit_w_;
  forget_impossible(sample, description_.device);
  if (sample.power_limit_w) power_limit_w_ = sample.power_limit_w;
  if (!has_limit) sample.power_limit_w = {};
  if (!power_limit_w_ && !description_.device.default_power_limit_w && *watts > kMostWattsWithNoLimit)
    sample.power_w = {};
  if (!sample.power_w) readings.implausible_watts = watts;
}

std::vector<NvLinkDescription> Gpu::new_nvlinks(Nanos now) {
  return nvlinks_ ? nvlinks_->describe_new(now) : std::vector<NvLinkDescription>{};
}

void Gpu::read_memory(Sample& sample) {
  nvmlMemory_v2_t memory{.version = nvmlMemory_v2};
  if (description_.device.shares_memory) {
    sample.memory_used_bytes = host_memory().used_bytes;
  } else if (NVML_CALL(nvml_, nvmlDeviceGetMemoryInfo_v2, handle_.own, &memory) == NVML_SUCCESS && memory.total > 0) {
    sample.memory_used_bytes = reading(NVML_SUCCESS, memory.used);
    sample.memory_reserved_bytes = reading(NVML_SUCCESS, memory.reserved);
  } else if (nvmlMemory_t old{};
             NVML_CALL(nvml_, nvmlDeviceGetMemoryInfo, handle_.own, &old) == NVML_SUCCESS && old.total > 0) {
    sample.memory_used_bytes = reading(NVML_SUCCESS, old.used);  // With the reserved part, as that driver's nvidia-smi.
  }
}

void Gpu::read_slow(Sample& sample) {
  slow_due_ = sample.time + kSlowPeriod;
  sample.power_limit_w = READ(unsigned, kMilli, nvmlDeviceGetEnforcedPowerLimit);
  if (counters_) {
    sample.energy_j = READ(unsigned long long, kMilli, nvmlDeviceGetTotalEnergyConsumption);
    read_throttle_counters(sample);
  }
  if (description_.device.shares_memory) return;
  sample.pcie_generation = READ(unsigned, 1, nvmlDeviceGetCurrPcieLinkGeneration);
  sample.pcie_width = READ(unsigned, 1, nvmlDeviceGetCurrPcieLinkWidth);
}

/// These fields were renumbered, and a wrong number succeeds with another metric's value. So it is the driver's version
/// that chooses, and not the header; the releases around the change are not asked.
void Gpu::read_throttle_counters(Sample& sample) {
  const unsigned first = nvml_.is_at_least(580, 82)                                 ? 269
                         : nvml_.is_at_least(575, 0) && !nvml_.is_at_least(580, 66) ? 251
                                                                                    : 0;
  if (first == 0) return;
  const std::vector<Reading> ns = nvml_.fields(handle_.board, {{first}, {first + 1}, {first + 2}});
  sample.sw_thermal_us = std::floor(*ns[0] / kMicrosecond);
  sample.hw_thermal_us = std::floor(*ns[1] / kMicrosecond);
  sample.hw_power_brake_us = std::floor(*ns[2] / kMicrosecond);
}

bool Gpu::measure_pcie(Nanos now) {
  if (gpm_->supported() || now < pcie_due_ || handle_.mig_instance >= 0) return false;
  constexpr double kKibibyte = 1024;
  pcie_due_ = now + kSlowPeriod;
  pcie_tx_ = READ(unsigned, kKibibyte, nvmlDeviceGetPcieThroughput, NVML_PCIE_UTIL_TX_BYTES);
  pcie_rx_ = READ(unsigned, kKibibyte, nvmlDeviceGetPcieThroughput, NVML_PCIE_UTIL_RX_BYTES);
  return pcie_tx_.known();
}

OpenGpus open_gpus(Nvml& nvml) {
  OpenGpus open;
  unsigned count = 0;
  if (const nvmlReturn_t result = NVML_CALL(nvml, nvmlDeviceGetCount_v2, &count); result != NVML_SUCCESS) {
    open.problems.push_back("No samples: the driver would not count its GPUs (" + nvml.describe(result) + ").");
  } else if (count == 0) {
    open.problems.emplace_back("No samples: the driver shows no GPU.");
  }
  for (unsigned index = 0; index < count; ++index) {
    GpuHandle whole{.index = index};
    if (const auto result = NVML_CALL(nvml, nvmlDeviceGetHandleByIndex_v2, index, &whole.board); result != 0) {
      open.problems.push_back(fmt::format("GPU {} is not sampled: {}.", index, nvml.describe(result)));
      if (result == NVML_ERROR_GPU_IS_LOST || result == NVML_ERROR_UNKNOWN) open.lost.push_back(index);
      continue;
    }
    whole.own = whole.board;
    const std::vector<GpuHandle> instances = mig_instances(nvml, whole);
    for (const GpuHandle& handle : instances.empty() ? std::vector{whole} : instances)
      open.gpus.emplace_back(nvml, handle);
  }
  return open;
}

bool same_uuid(std::string_view one, std::string_view other) {
  constexpr size_t kPrefix = 4;
  return std::min(one.size(), other.size()) > kPrefix && one.substr(kPrefix) == other.substr(kPrefix);
}

std::string pci_bus_name(unsigned domain, unsigned bus, unsigned device) {
  return fmt::format("{:04x}:{:02x}:{:02x}.0", domain, bus, device);
}

}  // namespace gpuwhy
