// The program that `gpuwhy demo` records. It has a fault that many real ones have: it reads a value back after every
// kernel. It uses the driver API alone, so it needs no CUDA toolkit. With --probe it only checks for a GPU, and
// with --brief it takes a few steps.
#include <cuda.h>
#include <dlfcn.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace {

constexpr int kSteps = 40'000;
constexpr uint64_t kKernelNs = 15'000;

// Keeps every multiprocessor busy for the given time, then stores when it ended.
constexpr const char* kKernel = R"(
.version 6.3
.target sm_50
.address_size 64
.visible .entry simulate(.param .u64 nanoseconds, .param .u64 result) {
  .reg .u64 %until, %now, %out;
  .reg .pred %early;
  ld.param.u64 %until, [nanoseconds];
  mov.u64 %now, %globaltimer;
  add.u64 %until, %until, %now;
again:
  mov.u64 %now, %globaltimer;
  setp.lt.u64 %early, %now, %until;
  @%early bra again;
  ld.param.u64 %out, [result];
  st.u64 [%out], %now;
  ret;
})";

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
  std::fprintf(stderr, "The demo's workload failed with CUDA error %d.\n", result);
  std::exit(EXIT_FAILURE);
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view flag = argc > 1 ? argv[1] : "";
  CUdevice device = 0;
  if (DRIVER(cuInit)(0) != CUDA_SUCCESS || DRIVER(cuDeviceGet)(&device, 0) != CUDA_SUCCESS) return EXIT_FAILURE;
  if (flag == "--probe") return EXIT_SUCCESS;

  CUcontext context = nullptr;
  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
  CUdeviceptr result = 0;
  int blocks = 0;
  check(DRIVER(cuDevicePrimaryCtxRetain)(&context, device));
  check(DRIVER(cuCtxSetCurrent)(context));
  check(DRIVER(cuDeviceGetAttribute)(&blocks, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device));
  check(DRIVER(cuModuleLoadData)(&module, kKernel));
  check(DRIVER(cuModuleGetFunction)(&kernel, module, "simulate"));
  check(DRIVER(cuMemAlloc_v2)(&result, sizeof(uint64_t)));

  auto* const launch = DRIVER(cuLaunchKernel);
  auto* const copy_to_host = DRIVER(cuMemcpyDtoH_v2);
  uint64_t nanoseconds = kKernelNs;
  void* parameters[] = {&nanoseconds, &result};
  for (int step = 0; step < (flag == "--brief" ? 10 : kSteps); ++step) {
    uint64_t progress = 0;
    check(launch(kernel, static_cast<unsigned>(blocks), 1, 1, 256, 1, 1, 0, nullptr, parameters, nullptr));
    check(copy_to_host(&progress, result, sizeof progress));
  }
  return EXIT_SUCCESS;
}
