// Lets heat spread through a plate, and checks now and then whether it has settled.

#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <utility>

#define CHECK(call)                                                                      \
  if (cudaError_t status = (call); status != cudaSuccess) {                              \
    std::fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, cudaGetErrorString(status)); \
    std::exit(1);                                                                        \
  }

constexpr int kSide = 10240;
constexpr int kCells = kSide * kSide;
constexpr int kThreads = 256;
constexpr size_t kBytes = sizeof(float) * kCells;

__global__ void Diffuse(const float* in, float* out) {
  int i = blockIdx.x * blockDim.x + threadIdx.x, x = i % kSide, y = i / kSide;
  bool edge = x == 0 || y == 0 || x == kSide - 1 || y == kSide - 1;
  out[i] = edge ? 100.0f : 0.25f * (in[i - 1] + in[i + 1] + in[i - kSide] + in[i + kSide]);
}

__global__ void Subtract(const float* a, const float* b, float* out) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = fabsf(a[i] - b[i]);
}

bool Settled(const float* now, const float* before) {
  float* change;
  CHECK(cudaMalloc(&change, kBytes));
  Subtract<<<kCells / kThreads, kThreads>>>(now, before, change);
  static float column[kSide];
  CHECK(cudaMemcpy2D(column, sizeof(float), change + kSide / 2, kSide * sizeof(float), sizeof(float), kSide,
                     cudaMemcpyDeviceToHost));
  for (float cell : column) {
    if (cell > 1e-4f) return false;
  }
  CHECK(cudaFree(change));
  return true;
}

int main() {
  float *now, *before;
  CHECK(cudaMalloc(&now, kBytes));
  CHECK(cudaMalloc(&before, kBytes));
  CHECK(cudaMemset(now, 0, kBytes));
  for (int step = 1; step <= 20000; ++step) {
    std::swap(now, before);
    Diffuse<<<kCells / kThreads, kThreads>>>(before, now);
    if (step % 20 == 0 && Settled(now, before)) break;
  }
  CHECK(cudaFree(now));
  CHECK(cudaFree(before));
  std::puts("done");
}
