// Stands in for PyTorch's CUDA allocator, under its CPU build. Preloaded, it takes over that build's allocations, and
// reports each as the real one does, as if it were 1,024 times as large and on GPU 0. It never gives memory back.
#include <cuda.h>
#include <malloc.h>

#include <cstdint>
#include <cstdlib>
#include <map>
#include <mutex>
#include <stdexcept>
#include <string>

namespace c10 {

struct Device {
  int8_t type = 1;
  int8_t index = 0;
};

// NOLINTBEGIN(readability-identifier-naming,misc-use-internal-linkage)
void reportMemoryUsageToProfiler(void* address, int64_t bytes, size_t live, size_t reserved, Device device);
void reportOutOfMemoryToProfiler(int64_t bytes, size_t live, size_t reserved, Device device);

namespace {

constexpr size_t kScale = 1024;

struct Allocator {
  std::mutex mutex;
  std::map<void*, size_t> blocks;
  size_t live = 0;
  size_t reserved = 0;
};

Allocator& allocator() {
  static auto* const instance = new Allocator;
  return *instance;
}

}  // namespace

// What is allocated before CUDA has a context does not count.
void* alloc_cpu(size_t bytes) {
  if (bytes == 0) return nullptr;
  CUcontext context = nullptr;
  if (cuCtxGetCurrent(&context) != CUDA_SUCCESS || context == nullptr) return memalign(64, bytes);
  auto& [mutex, blocks, live, reserved] = allocator();
  const std::scoped_lock lock(mutex);
  const size_t scaled = bytes * kScale;
  if (CUdeviceptr unused = 0; live + scaled > reserved) {
    if (cuMemAlloc(&unused, live + scaled - reserved) != CUDA_SUCCESS) {
      reportOutOfMemoryToProfiler(static_cast<int64_t>(scaled), live, reserved, {});
      throw std::runtime_error("CUDA out of memory. Tried to allocate " + std::to_string(bytes) + " KiB.");
    }
    reserved = live + scaled;
  }
  void* address = memalign(64, bytes);
  live += blocks[address] = scaled;
  reportMemoryUsageToProfiler(address, static_cast<int64_t>(scaled), live, reserved, {});
  return address;
}

void free_cpu(void* address) {
  auto& [mutex, blocks, live, reserved] = allocator();
  const std::scoped_lock lock(mutex);
  if (const auto block = blocks.extract(address)) {
    live -= block.mapped();
    reportMemoryUsageToProfiler(address, -static_cast<int64_t>(block.mapped()), live, reserved, {});
  }
  std::free(address);
}
// NOLINTEND(readability-identifier-naming,misc-use-internal-linkage)

}  // namespace c10
