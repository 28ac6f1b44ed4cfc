// What the CUDA cases share: the --fixed switch, a busy kernel and the timed loop.
#pragma once
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#define CHECK(call)                                     \
  do {                                                  \
    if (auto e = (call)) {                              \
      fprintf(stderr, "%s: error %d\n", #call, int(e)); \
      exit(1);                                          \
    }                                                   \
  } while (0)

inline bool has(int argc, char** argv, const char* flag) {
  for (int i = 1; i < argc; i++)
    if (!strcmp(argv[i], flag)) return true;
  return false;
}

__global__ void relax(float* x, int n, int rounds) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
    float v = x[i];
    for (int r = 0; r < rounds; r++) v = v * 0.999f + 0.5f;
    x[i] = v;
  }
}

template <class Step>
void steady(int count, Step step) {
  const char* longer = getenv("LONGER");
  if (longer) count *= atoi(longer);
  for (int i = 0; i < 5; i++) step(i);
  CHECK(cudaDeviceSynchronize());
  if (longer && puts("warm")) fflush(stdout);
  auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < count; i++) step(i);
  CHECK(cudaDeviceSynchronize());
  CHECK(cudaGetLastError());
  printf("steady_s=%.4f\n", std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
}
