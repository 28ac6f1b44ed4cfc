// Tasks go round four streams and could overlap. The first argument chooses what stops them. Fixed: nothing does.
#include <unistd.h>

#include <string>

#include "common.cuh"

int main(int argc, char** argv) {
  const std::string rule = has(argc, argv, "--fixed") ? "" : argv[1];
  const bool uploads_only = std::string(argv[1]) == "copy-engine", chains = std::string(argv[1]) == "queues";
  const bool kernels_only = chains || std::string(argv[1]) == "full";
  if (rule == "queues") setenv("CUDA_DEVICE_MAX_CONNECTIONS", "1", 1);
  const int n = 4 << 20, bytes = n * sizeof(float), lanes = 4;
  cudaStream_t stream[lanes];
  cudaEvent_t done;
  float *host[lanes], *device[lanes];
  CHECK(cudaEventCreateWithFlags(&done, cudaEventDisableTiming));
  for (int i = 0; i < lanes; i++) {
    CHECK(cudaStreamCreate(&stream[i]));
    CHECK(cudaMalloc(&device[i], bytes));
    if (rule == "pageable") {
      host[i] = static_cast<float*>(calloc(n, sizeof(float)));
    } else {
      CHECK(cudaMallocHost(&host[i], bytes));
    }
  }
  steady(500, [&](int task) {
    const int i = task % lanes;
    void* scratch;
    if (rule == "event") cudaStreamWaitEvent(stream[i], done);
    if (rule == "free") cudaMalloc(&scratch, 256);
    if (!kernels_only) cudaMemcpyAsync(device[i], host[i], bytes, cudaMemcpyHostToDevice, stream[i]);
    if (chains) {
      for (int k = 0; k < 4; k++) relax<<<8, 256, 0, stream[i]>>>(device[i], 2048, 50000);
      return;
    }
    if (!uploads_only) relax<<<4096, 256, 0, stream[i]>>>(device[i], n, 2500);
    if (!kernels_only && !uploads_only) cudaMemcpyAsync(host[i], device[i], bytes, cudaMemcpyDeviceToHost, stream[i]);
    if (rule == "event") cudaEventRecord(done, stream[i]);
    if (rule == "sync") cudaStreamSynchronize(stream[i]);  // planted
    if (rule == "free") cudaFree(scratch);                 // planted
    if (rule == "late") usleep(1500);                      // planted
  });
}
