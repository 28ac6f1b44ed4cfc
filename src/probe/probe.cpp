// The program that `gpuwhy doctor` traces, to learn whether tracing works. It uses the driver API alone, so it needs no
// CUDA toolkit.
#include <cuda.h>
#include <dlfcn.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>

namespace {

constexpr const char* kKernel = R"(
.version 6.3
.target sm_50
.address_size 64
.visible .entry probe(.param .u64 argument) { ret; })";

template <class Function>
Function* driver_function(const char* name) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_LAZY);
  void* function = driver != nullptr ? dlsym(driver, name) : nullptr;
  if (function == nullptr) std::exit(EXIT_FAILURE);
  return reinterpret_cast<Function*>(function);
}

#define DRIVER(function) driver_function<decltype(function)>(#function)

void check(CUresult result) {
  if (result == CUDA_SUCCESS) return;
  std::fprintf(stderr, "The test program failed with CUDA error %d.\n", result);
  std::exit(EXIT_FAILURE);
}

}  // namespace

int main() {
  CUdevice device = 0;
  if (DRIVER(cuInit)(0) != CUDA_SUCCESS || DRIVER(cuDeviceGet)(&device, 0) != CUDA_SUCCESS) return EXIT_FAILURE;

  CUcontext context = nullptr;
  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
  check(DRIVER(cuDevicePrimaryCtxRetain)(&context, device));
  check(DRIVER(cuCtxSetCurrent)(context));
  check(DRIVER(cuModuleLoadData)(&module, kKernel));
  check(DRIVER(cuModuleGetFunction)(&kernel, module, "probe"));
  uint64_t argument = 1000;
  void* parameters[] = {&argument};
  check(DRIVER(cuLaunchKernel)(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, parameters, nullptr));
  check(DRIVER(cuCtxSynchronize)());
  return EXIT_SUCCESS;
}
