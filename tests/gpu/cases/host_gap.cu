// Holes between copies, with no API call in them: the host refills its buffer. Fixed: it does so once.
#include <cmath>

#include "common.cuh"

__attribute__((noinline)) void fill_table(float* table, int n) {
  for (int i = 0; i < n; i++) table[i] = std::sin(i * 0.001f);  // planted
}

int main(int argc, char** argv) {
  const bool fixed = has(argc, argv, "--fixed");
  const int n = 2 << 20;
  float *host, *device;
  CHECK(cudaMallocHost(&host, n * sizeof(float)));
  CHECK(cudaMalloc(&device, n * sizeof(float)));
  steady(120, [&](int i) {
    if (!fixed || i == 0) fill_table(host, n);
    cudaMemcpyAsync(device, host, n * sizeof(float), cudaMemcpyHostToDevice);
    relax<<<4096, 256>>>(device, n, 40000);
    cudaStreamSynchronize(0);
  });
}
