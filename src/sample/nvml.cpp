#include "sample/nvml.hpp"

#include <dlfcn.h>
#include <link.h>

#include <array>
#include <filesystem>

#include "base/error.hpp"
#include "base/text.hpp"

namespace gpuwhy {
namespace {

/// The toolkit's link stub loads, then prints a banner on standard output.
bool is_stub(void* library) {
  const link_map* map = nullptr;
  std::error_code ignored;
  return dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&map)) == 0 &&
         contains(std::filesystem::canonical(map->l_name, ignored).native(), "/stubs/");
}

const char* remedy(nvmlReturn_t result) {
  switch (result) {
    case NVML_ERROR_DRIVER_NOT_LOADED: return "NVIDIA's kernel module is not loaded.";
    case NVML_ERROR_NO_PERMISSION: return "This user may not open /dev/nvidiactl.";
    case NVML_ERROR_OPERATING_SYSTEM:
      return "The system blocks access to the GPU, as a container or job without one does.";
    case NVML_ERROR_LIB_RM_VERSION_MISMATCH:
      return "The driver's library and kernel module differ in version; after an upgrade, reboot.";
    case NVML_ERROR_GPU_NOT_FOUND: return "The driver finds no GPU.";
    default: return "A container that has lost access to its GPU fails so; restart it.";
  }
}

Reading decode(const nvmlFieldValue_t& field) {
  const nvmlValue_t& value = field.value;
  switch (field.valueType) {
    case NVML_VALUE_TYPE_DOUBLE: return field.nvmlReturn == NVML_SUCCESS ? Reading(value.dVal) : Reading();
    case NVML_VALUE_TYPE_UNSIGNED_INT: return reading(field.nvmlReturn, value.uiVal);
    case NVML_VALUE_TYPE_UNSIGNED_LONG: return reading(field.nvmlReturn, value.ulVal);
    case NVML_VALUE_TYPE_UNSIGNED_LONG_LONG: return reading(field.nvmlReturn, value.ullVal);
    case NVML_VALUE_TYPE_SIGNED_LONG_LONG: return reading(field.nvmlReturn, value.sllVal);
    case NVML_VALUE_TYPE_SIGNED_INT: return reading(field.nvmlReturn, value.siVal);
    case NVML_VALUE_TYPE_UNSIGNED_SHORT: return reading(field.nvmlReturn, value.usVal);
    default: return {};
  }
}

}  // namespace

Nvml::Nvml() {
  for (const char* path : {"libnvidia-ml.so.1", "/usr/lib/wsl/lib/libnvidia-ml.so.1"}) {
    if (library_ == nullptr) library_ = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
  }
  if (library_ == nullptr) {
    throw Error(
        "libnvidia-ml.so.1 was not found: there is no NVIDIA driver here, or the container was started without GPU "
        "access.");
  }
  if (is_stub(library_)) {
    throw Error("libnvidia-ml.so.1 is the CUDA toolkit's stub: take its `stubs` folder out of LD_LIBRARY_PATH.");
  }
  if (const nvmlReturn_t result = NVML_CALL(*this, nvmlInit_v2); result != NVML_SUCCESS) {
    throw Error("NVML did not start (" + describe(result) + "). " + remedy(result));
  }
  std::array<char, NVML_SYSTEM_DRIVER_VERSION_BUFFER_SIZE + 1> text{};
  NVML_CALL(*this, nvmlSystemGetDriverVersion, text.data(), NVML_SYSTEM_DRIVER_VERSION_BUFFER_SIZE);
  driver_version_ = printable(text.data());
  if (const auto parts = split(driver_version_, "."); parts.size() >= 2)
    release_ = {parse_integer<int>(parts[0]).value_or(0), parse_integer<int>(parts[1]).value_or(0)};
}

Nvml::~Nvml() { NVML_CALL(*this, nvmlShutdown); }

std::string Nvml::describe(nvmlReturn_t result) {
  auto* text_of = reinterpret_cast<decltype(&nvmlErrorString)>(symbol("nvmlErrorString"));
  const char* text = text_of != nullptr ? text_of(result) : nullptr;
  return text != nullptr ? text : "error " + std::to_string(result);
}

std::vector<Reading> Nvml::fields(nvmlDevice_t device, const std::vector<Field>& wanted) {
  std::vector<nvmlFieldValue_t> values(wanted.size());
  std::ranges::transform(wanted, values.begin(), [](Field field) {
    return nvmlFieldValue_t{.fieldId = field.id, .scopeId = field.scope, .nvmlReturn = NVML_ERROR_UNKNOWN};
  });
  // The call succeeds if any one field does; each has a result of its own.
  std::vector<Reading> readings(wanted.size());
  if (NVML_CALL(*this, nvmlDeviceGetFieldValues, device, static_cast<int>(values.size()), values.data()) ==
      NVML_SUCCESS)
    std::ranges::transform(values, readings.begin(), decode);
  return readings;
}

void* Nvml::symbol(const char* name) {
  const auto [entry, added] = symbols_.try_emplace(name);
  if (added) entry->second = dlsym(library_, name);
  return entry->second;
}

}  // namespace gpuwhy
