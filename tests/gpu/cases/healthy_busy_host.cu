// Looks ill: a core is at 100%, computing and then spinning in a sync. But the GPU always has the next kernel.
#include <cmath>

#include "common.cuh"

int main() {
  const int n = 8 << 20;
  float* data;
  cudaEvent_t done[2];
  CHECK(cudaMalloc(&data, n * sizeof(float)));
  for (auto& event : done) CHECK(cudaEventCreate(&event));
  volatile double checksum = 0;
  steady(300, [&](int step) {
    relax<<<4096, 256>>>(data, n, 15000);
    cudaEventRecord(done[step % 2]);
    for (int i = 0; i < 150'000; i++) checksum = checksum + std::sin(i * 0.01);
    cudaEventSynchronize(done[(step + 1) % 2]);
  });
}
