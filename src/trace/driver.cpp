#include "trace/driver.hpp"

#include <cuda.h>
#include <dlfcn.h>

#include <array>
#include <cstring>

namespace gpuwhy::trace {
namespace {

/// Calls a function of the loaded driver. True on success.
template <class Function, class... Arguments>
bool ask(const char* name, Arguments... arguments) {
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (driver == nullptr) return false;
  auto* function = reinterpret_cast<Function*>(dlsym(driver, name));
  const bool answered = function != nullptr && function(arguments...) == CUDA_SUCCESS;
  dlclose(driver);
  return answered;
}

#define ASK(function, ...) ask<decltype(function)>(#function, __VA_ARGS__)

}  // namespace

int driver_version() {
  int version = 0;
  return ASK(cuDriverGetVersion, &version) ? version : 0;
}

void describe_device(Link& link, uint32_t ordinal) {
  CUdevice device = 0;
  const bool found = ASK(cuDeviceGet, &device, static_cast<int>(ordinal));
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    return found && ASK(cuDeviceGetAttribute, &value, which, device) ? value : -1;
  };
  size_t memory = 0;
  wire::Device message{
      .memory_bytes = found && ASK(cuDeviceTotalMem_v2, &memory, device) ? static_cast<int64_t>(memory) : -1,
      .ordinal = ordinal,
      .pci_domain = attribute(CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID),
      .pci_bus = attribute(CU_DEVICE_ATTRIBUTE_PCI_BUS_ID),
      .pci_device = attribute(CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID),
      .major = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
      .minor = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
      .multiprocessors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
      .threads_per_multiprocessor = attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR),
      .blocks_per_multiprocessor = attribute(CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR),
      .registers_per_multiprocessor = attribute(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR),
      .shared_bytes_per_multiprocessor = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR),
      .copy_engines = attribute(CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT),
      .memory_clock_khz = attribute(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE),
      .memory_bus_bits = attribute(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH)};
  CUuuid uuid{};
  if (found && ASK(cuDeviceGetUuid_v2, &uuid, device)) std::memcpy(message.uuid, uuid.bytes, sizeof message.uuid);
  std::array<char, 256> name{};
  if (found) ASK(cuDeviceGetName, name.data(), static_cast<int>(name.size() - 1), device);
  link.post(message, name.data());
}

}  // namespace gpuwhy::trace
