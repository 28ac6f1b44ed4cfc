#include "sample/cuda.hpp"

#include <cuda.h>
#include <dlfcn.h>
#include <fmt/core.h>

#include <cstdlib>
#include <cstring>

#include "base/error.hpp"
#include "base/os.hpp"
#include "base/text.hpp"
#include "model/labels.hpp"

namespace gpuwhy {
namespace {

constexpr size_t kFewestCopies = 5;
constexpr size_t kMostCopies = 100;
constexpr Nanos kCopyingTime = 300 * kMillisecond;

std::string remedy(int result) {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  switch (result) {
    case CUDA_ERROR_NO_DEVICE:
    case CUDA_ERROR_INVALID_DEVICE:
      return visible != nullptr
                 ? fmt::format(" CUDA_VISIBLE_DEVICES is '{}': unset it, or name a GPU that `nvidia-smi -L` lists.",
                               printable(visible))
                 : " It finds no GPU; one in MIG mode needs an instance.";
    case CUDA_ERROR_STUB_LIBRARY:
      return " libcuda.so.1 is the toolkit's stub: take its `stubs` folder out of LD_LIBRARY_PATH.";
    case CUDA_ERROR_SYSTEM_NOT_READY: return " On a machine with NVSwitch, start nvidia-fabricmanager.";
    case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
    case CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE:
      return " libcuda.so.1 does not match the kernel module: reboot after an upgrade, and take any `compat` folder "
             "out of LD_LIBRARY_PATH.";
    case CUDA_ERROR_OUT_OF_MEMORY: return " The GPU's memory is full.";
    case CUDA_ERROR_DEVICE_UNAVAILABLE: return " Another process has the GPU to itself.";
    default: return "";
  }
}

}  // namespace

#define CALL(function, ...) call<decltype(function)>(#function __VA_OPT__(, ) __VA_ARGS__)
#define MUST(function, ...) check(call<decltype(function)>(#function __VA_OPT__(, ) __VA_ARGS__), #function)

template <class Function, class... Arguments>
int Cuda::call(const char* name, Arguments... arguments) const {
  auto* function = reinterpret_cast<Function*>(dlsym(library_, name));
  return function != nullptr ? function(arguments...) : CUDA_ERROR_NOT_SUPPORTED;
}

void Cuda::check(int result, const char* function) const {
  if (result == CUDA_SUCCESS) return;
  const char* name = nullptr;
  CALL(cuGetErrorName, static_cast<CUresult>(result), &name);
  throw Error(fmt::format("{} failed with {}.{}", function, name != nullptr ? name : fmt::format("error {}", result),
                          remedy(result)));
}

Cuda::Cuda() : library_(dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL)) {
  if (library_ == nullptr) {
    throw Error(
        "libcuda.so.1 was not found. It comes with the driver; a container needs `compute` in "
        "NVIDIA_DRIVER_CAPABILITIES.");
  }
  MUST(cuInit, 0U);
}

std::string Cuda::version() const {
  int version = 0;
  MUST(cuDriverGetVersion, &version);
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

std::vector<Gpu*> Cuda::devices_among(std::vector<Gpu>& gpus) const {
  int count = 0;
  MUST(cuDeviceGetCount, &count);
  std::vector<Gpu*> devices;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    CUdevice device = 0;
    CUuuid bytes{};
    MUST(cuDeviceGet, &device, ordinal);
    CALL(cuDeviceGetUuid_v2, &bytes, device);
    const std::string uuid = uuid_text({bytes.bytes, sizeof bytes.bytes});
    const auto gpu =
        std::ranges::find_if(gpus, [&](const Gpu& each) { return same_uuid(each.description().uuid, uuid); });
    devices.push_back(gpu != gpus.end() ? &*gpu : nullptr);
  }
  return devices;
}

std::vector<double> Cuda::time_copies(int ordinal, Direction direction, MemoryKind host_memory, size_t bytes) const {
  CUdevice device = 0;
  CUcontext context = nullptr;
  CUdeviceptr remote = 0;
  MUST(cuDeviceGet, &device, ordinal);
  MUST(cuDevicePrimaryCtxRetain, &context, device);
  MUST(cuCtxSetCurrent, context);
  MUST(cuMemAlloc_v2, &remote, bytes);
  std::vector<char> pageable(host_memory == MemoryKind::pageable ? bytes : 0);
  void* host = pageable.data();
  if (pageable.empty()) MUST(cuMemAllocHost_v2, &host, bytes);
  std::memset(host, 1, bytes);

  const auto copy = [&] {
    const Nanos start = monotonic_ns();
    direction == Direction::to_device ? MUST(cuMemcpyHtoD_v2, remote, host, bytes)
                                      : MUST(cuMemcpyDtoH_v2, host, remote, bytes);
    MUST(cuCtxSynchronize);  // A pageable upload returns once it is staged.
    return static_cast<double>(bytes) * kSecond / static_cast<double>(monotonic_ns() - start);
  };
  copy();  // The first wakes the link.
  std::vector<double> rates;
  for (const Nanos end = monotonic_ns() + kCopyingTime;
       rates.size() < (monotonic_ns() < end ? kMostCopies : kFewestCopies);)
    rates.push_back(copy());
  if (pageable.empty()) CALL(cuMemFreeHost, host);
  CALL(cuMemFree_v2, remote);
  return rates;
}

}  // namespace gpuwhy
