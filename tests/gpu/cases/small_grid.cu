// Utilization reads 100%, but five blocks occupy five multiprocessors. Fixed: the grid fills the GPU.
#include "common.cuh"

int main(int argc, char** argv) {
  const int n = 1 << 20, blocks = has(argc, argv, "--fixed") ? 4096 : 5;
  float* x;
  CHECK(cudaMalloc(&x, n * sizeof(float)));
  steady(1000, [&](int) { relax<<<blocks, 256>>>(x, n, 1000); });
}
