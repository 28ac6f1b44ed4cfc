// What a tutorial would run under nvprof: copies, launches, a graph and a range, then a reset of the device.
#include <cuda_profiler_api.h>
#include <nvtx3/nvToolsExt.h>

#include <vector>

__global__ void saxpy(int n, float a, float* x, float* y) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += a * x[i];
}

__global__ void node(float* y) { y[threadIdx.x] += 1; }

int main() {
  constexpr int kCount = 1 << 20;
  constexpr size_t kBytes = kCount * sizeof(float);
  std::vector<float> host(kCount, 1);
  float *x = nullptr, *y = nullptr;
  cudaMalloc(&x, kBytes);
  cudaMalloc(&y, kBytes);
  cudaMemcpy(x, host.data(), kBytes, cudaMemcpyHostToDevice);
  cudaMemset(y, 0, kBytes);

  nvtxRangePushA("launches");
  for (int i = 0; i < 5; ++i) {
    if (i == 2) cudaProfilerStart();
    saxpy<<<kCount / 256, 256>>>(kCount, 2, x, y);
  }
  nvtxRangePop();

  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t runnable = nullptr;
  cudaStreamCreate(&stream);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  for (int i = 0; i < 3; ++i) node<<<1, 32, 0, stream>>>(y);
  cudaStreamEndCapture(stream, &graph);
  cudaGraphInstantiate(&runnable, graph, 0);
  for (int i = 0; i < 2; ++i) cudaGraphLaunch(runnable, stream);

  cudaMemcpy(host.data(), y, kBytes, cudaMemcpyDeviceToHost);
  const bool right = cudaGetLastError() == cudaSuccess && host[0] == 16;
  cudaProfilerStop();
  cudaDeviceReset();
  return right ? 0 : 1;
}
