#include "trace/driver.hpp"

#include <dlfcn.h>

#include <array>
#include <cstring>
#include <mutex>
#include <set>

#include "trace/outbox.hpp"

namespace gpuwhy::trace {
namespace {

struct Announced {
  std::mutex mutex;
  std::set<uint32_t> devices;
};

void describe_device(uint32_t ordinal) {
  CUdevice device = 0;
  const bool found = ask(&Driver::device, &device, static_cast<int>(ordinal));
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    return found && ask(&Driver::device_attribute, &value, which, device) ? value : -1;
  };
  size_t memory = 0;
  wire::Device message{
      .memory_bytes = found && ask(&Driver::device_memory, &memory, device) ? static_cast<int64_t>(memory) : -1,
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
  if (found && ask(&Driver::device_uuid, &uuid, device)) std::memcpy(message.uuid, uuid.bytes, sizeof message.uuid);
  std::array<char, 256> name{};
  if (found) ask(&Driver::device_name, name.data(), static_cast<int>(name.size() - 1), device);
  the<Outbox>().post(message, name.data());
}

}  // namespace

// The handle is kept, so that the driver stays loaded for as long as the tracer has pointers into it.
void* driver_function(const char* name) {
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  void* function = driver != nullptr ? dlsym(driver, name) : nullptr;
  if (function == nullptr) dlerror();  // The program would take the message for one of its own.
  return function;
}

std::optional<uint32_t> device_holding(uint64_t address) {
  std::array attributes{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
  unsigned type = 0;
  int device = -1;
  std::array<void*, 2> values{&type, &device};
  ask(&Driver::pointer_attributes, 2U, attributes.data(), values.data(), CUdeviceptr{address});
  return type == CU_MEMORYTYPE_DEVICE && device >= 0 ? std::optional(static_cast<uint32_t>(device)) : std::nullopt;
}

int driver_version() {
  int version = 0;
  call_driver(reinterpret_cast<decltype(&cuDriverGetVersion)>(driver_function("cuDriverGetVersion")), &version);
  return version;
}

uint32_t announce_device(uint32_t ordinal) {
  auto& announced = the<Announced>();
  const std::scoped_lock lock(announced.mutex);
  if (ordinal != wire::kAbsent && announced.devices.insert(ordinal).second) describe_device(ordinal);
  return ordinal;
}

void forget_devices() {
  auto& announced = the<Announced>();
  const std::scoped_lock lock(announced.mutex);
  announced.devices.clear();
}

}  // namespace gpuwhy::trace
