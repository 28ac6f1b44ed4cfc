#include "sample/nvml.hpp"

#include <dlfcn.h>
#include <link.h>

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
}

Nvml::~Nvml() { NVML_CALL(*this, nvmlShutdown); }

std::string Nvml::describe(nvmlReturn_t result) {
  auto* text_of = reinterpret_cast<decltype(&nvmlErrorString)>(symbol("nvmlErrorString"));
  const char* text = text_of != nullptr ? text_of(result) : nullptr;
  return text != nullptr ? text : "error " + std::to_string(result);
}

void* Nvml::symbol(const char* name) {
  const auto [entry, added] = symbols_.try_emplace(name);
  if (added) entry->second = dlsym(library_, name);
  return entry->second;
}

}  // namespace gpuwhy
