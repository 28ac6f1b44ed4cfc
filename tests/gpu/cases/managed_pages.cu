// A simulation on managed memory, whose host code adds a source term to the whole field before each step. So every page
// moves to the host and back, while the kernel waits. Fixed: a kernel adds the source, and the field stays on the GPU.
#include "common.cuh"

__global__ void add_source(float* field, int n, int spacing) {
  const int i = (blockIdx.x * blockDim.x + threadIdx.x) * spacing;
  if (i < n) field[i] += 1;
}

int main(int argc, char** argv) {
  const bool fixed = has(argc, argv, "--fixed");
  const int n = 32 << 20, spacing = 16 << 10;
  float* field;
  CHECK(cudaMallocManaged(&field, n * sizeof(float)));
  memset(field, 0, n * sizeof(float));
  steady(40, [&](int) {
    if (fixed) {
      add_source<<<n / spacing / 256, 256>>>(field, n, spacing);
    } else {
      for (int i = 0; i < n; i += spacing) field[i] += 1;  // planted
    }
    relax<<<4096, 256>>>(field, n, 4000);
    CHECK(cudaDeviceSynchronize());
  });
}
