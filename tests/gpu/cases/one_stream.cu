// Pinned uploads and kernels take turns in one stream. Fixed: two streams, so that they overlap.
#include "common.cuh"

int main(int argc, char** argv) {
  const int n = 16 << 20, lanes = has(argc, argv, "--fixed") ? 2 : 1;
  cudaStream_t stream[2];
  float *host, *device[2];
  CHECK(cudaMallocHost(&host, n * sizeof(float)));
  for (int i = 0; i < lanes; i++) {
    CHECK(cudaStreamCreate(&stream[i]));
    CHECK(cudaMalloc(&device[i], n * sizeof(float)));
  }
  steady(400, [&](int task) {
    const int i = task % lanes;
    cudaMemcpyAsync(device[i], host, n * sizeof(float), cudaMemcpyHostToDevice, stream[i]);  // planted
    relax<<<4096, 256, 0, stream[i]>>>(device[i], n, 3000);
  });
}
