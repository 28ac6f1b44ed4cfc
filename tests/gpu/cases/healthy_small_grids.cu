// Looks ill: each kernel has 33 blocks. But eight streams run them side by side, and together they fill the GPU.
#include "common.cuh"

int main() {
  const int n = 1 << 20, lanes = 8;
  cudaStream_t stream[lanes];
  float* data[lanes];
  for (int i = 0; i < lanes; i++) {
    CHECK(cudaStreamCreateWithFlags(&stream[i], cudaStreamNonBlocking));
    CHECK(cudaMalloc(&data[i], n * sizeof(float)));
  }
  steady(400, [&](int) {
    for (int i = 0; i < lanes; i++) relax<<<33, 1024, 0, stream[i]>>>(data[i], n, 8000);
  });
}
