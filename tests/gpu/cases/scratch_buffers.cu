// A library routine allocates and frees its scratch space in every call. Fixed: it keeps it.
#include "common.cuh"

__attribute__((noinline)) void smooth(float* data, int n, bool keep) {
  static float* scratch = nullptr;
  if (!scratch) CHECK(cudaMalloc(&scratch, 512 << 20));  // planted
  relax<<<4096, 256>>>(scratch, n, 1000);
  relax<<<4096, 256>>>(data, n, 1000);
  if (keep) return;
  CHECK(cudaFree(scratch));  // planted
  scratch = nullptr;
}

int main(int argc, char** argv) {
  const int n = 4 << 20;
  float* data;
  CHECK(cudaMalloc(&data, n * sizeof(float)));
  steady(800, [&](int) { smooth(data, n, has(argc, argv, "--fixed")); });
}
