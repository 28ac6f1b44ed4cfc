// Holds 256 MiB throughout and 2 GiB more for an instant, which polling misses. The spike comes from
// cudaMalloc, a stream-ordered pool (--pool) or the virtual memory API (--vmm).
#include <cuda.h>
#include <unistd.h>

#include "common.cuh"

int main(int argc, char** argv) {
  const size_t base = 256ul << 20, spike = 2ul << 30;
  void *held, *brief;
  CHECK(cudaMalloc(&held, base));
  usleep(330'000);
  if (has(argc, argv, "--pool")) {
    CHECK(cudaMallocAsync(&brief, spike, 0));  // planted
    CHECK(cudaFreeAsync(brief, 0));
    CHECK(cudaDeviceSynchronize());
  } else if (has(argc, argv, "--vmm")) {
    CUmemAllocationProp where{};
    where.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    where.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
    CUmemGenericAllocationHandle handle;
    CUdeviceptr address;
    CUmemAccessDesc access{where.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CHECK(cuMemAddressReserve(&address, spike, 0, 0, 0));
    CHECK(cuMemCreate(&handle, spike, &where, 0));      // planted
    CHECK(cuMemMap(address, spike, 0, handle, 0));      // planted
    CHECK(cuMemSetAccess(address, spike, &access, 1));  // planted
    CHECK(cuMemUnmap(address, spike));
    CHECK(cuMemRelease(handle));
  } else {
    CHECK(cudaMalloc(&brief, spike));  // planted
    CHECK(cudaFree(brief));
  }
  usleep(330'000);
  CHECK(cudaFree(held));
}
