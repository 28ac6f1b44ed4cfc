#include "gpu_limits.hpp"

#include <fmt/core.h>

#include <array>
#include <cstdint>

#include "base/error.hpp"
#include "base/text.hpp"
#include "sample/nvml.hpp"

namespace gpuwhy {

std::pair<std::string, std::map<std::string, double>> gpu_limits(unsigned index) {
  Nvml nvml;
  unsigned value = 0;
  if (NVML_CALL(nvml, nvmlDeviceGetCount_v2, &value) == NVML_SUCCESS && index >= value)
    throw Error(fmt::format("there is no GPU {}: the driver shows {}", index, value));
  nvmlDevice_t gpu = nullptr;
  if (const auto result = NVML_CALL(nvml, nvmlDeviceGetHandleByIndex_v2, index, &gpu); result != NVML_SUCCESS)
    throw Error(fmt::format("cannot open GPU {}: {}", index, nvml.describe(result)));

  std::map<std::string, double> limits;
  const auto keep = [&](const char* name, nvmlReturn_t result) {
    if (result == NVML_SUCCESS && value != UINT32_MAX) limits[name] = value;
  };
  keep("sm_clock_mhz", NVML_CALL(nvml, nvmlDeviceGetMaxClockInfo, gpu, NVML_CLOCK_SM, &value));
  keep("memory_clock_mhz", NVML_CALL(nvml, nvmlDeviceGetMaxClockInfo, gpu, NVML_CLOCK_MEM, &value));
  keep("pcie_generation", NVML_CALL(nvml, nvmlDeviceGetMaxPcieLinkGeneration, gpu, &value));
  keep("pcie_width", NVML_CALL(nvml, nvmlDeviceGetMaxPcieLinkWidth, gpu, &value));
  keep("power_mw", NVML_CALL(nvml, nvmlDeviceGetEnforcedPowerLimit, gpu, &value));
  for (const auto& [name, threshold] : {std::pair("shutdown_c", NVML_TEMPERATURE_THRESHOLD_SHUTDOWN),
                                        std::pair("slowdown_c", NVML_TEMPERATURE_THRESHOLD_SLOWDOWN)}) {
    keep(name, NVML_CALL(nvml, nvmlDeviceGetTemperatureThreshold, gpu, threshold, &value));
  }
  if (nvmlMemory_t memory{}; NVML_CALL(nvml, nvmlDeviceGetMemoryInfo, gpu, &memory) == NVML_SUCCESS)
    limits["memory_bytes"] = static_cast<double>(memory.total);

  std::array<char, NVML_DEVICE_NAME_V2_BUFFER_SIZE + 1> name{};
  NVML_CALL(nvml, nvmlDeviceGetName, gpu, name.data(), NVML_DEVICE_NAME_V2_BUFFER_SIZE);
  return {printable(name.data()), limits};
}

}  // namespace gpuwhy
