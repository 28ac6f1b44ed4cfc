// A C++ program with a hole in every step: native_loop compute|sleep|frame-pointer|syscalls [STEPS]
#include <cuda.h>
#include <nvtx3/nvToolsExt.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <cmath>
#include <cstdio>
#include <string>
#include <vector>

__attribute__((noinline)) void fill_table(std::vector<float>& table) {
  for (size_t i = 0; i < table.size(); ++i) table[i] = std::sin(static_cast<float>(i) * 0.001F);  // blamed: compute
}

/// Its frame has no fixed size, so only the frame pointer leads to its caller, and `syscall` does not save that.
__attribute__((noinline)) int wait_in_variable_frame(size_t count) {
  auto* times = static_cast<timespec*>(__builtin_alloca(count * sizeof(timespec)));
  times[0] = {0, 10'000'000};
  return syscall(SYS_nanosleep, times, nullptr) != 0 ? 1 : 0;
}

/// Keeps entering short sleeps, where a badly aimed signal would interrupt them. Returns how many failed.
int sleep_often() {
  int failures = 0;
  for (int i = 0; i < 50; ++i) {
    const auto until = std::chrono::steady_clock::now() + std::chrono::microseconds(100);
    while (std::chrono::steady_clock::now() < until) {
    }
    failures += static_cast<int>(usleep(1) != 0) + static_cast<int>(poll(nullptr, 0, 0) != 0);
  }
  return failures;
}

int main(int argc, char** argv) {
  const std::string mode = argv[1];
  CUcontext context = nullptr;
  CUfunction kernel = nullptr;
  nvtxRangePushW(L"set-up é");
  cuInit(0);
  cuDevicePrimaryCtxRetain(&context, 0);
  cuCtxSetCurrent(context);
  cuModuleGetFunction(&kernel, nullptr, "_Z5relaxPfii");
  nvtxRangePop();

  std::vector<float> table(4 << 20);
  uint64_t nanoseconds = 1'000'000;
  void* parameters[] = {&nanoseconds};
  int failures = 0;
  for (int step = argc > 2 ? std::stoi(argv[2]) : 60; step > 0; --step) {
    if (mode == "compute") fill_table(table);
    if (mode == "sleep") failures += usleep(10'000);  // blamed: sleep
    if (mode == "frame-pointer") failures += wait_in_variable_frame(mode.size());
    if (mode == "syscalls") failures += sleep_often();
    nvtxRangePushA("launch");
    cuLaunchKernel(kernel, 4096, 1, 1, 256, 1, 1, 0, nullptr, parameters, nullptr);
    nvtxRangePop();
    cuCtxSynchronize();
  }
  std::printf("failures=%d\n", failures);
  return 0;
}
