// The same as endless.py in C++. Threads come and go, and each allocates, copies and launches in a stream of its own.
#include <poll.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <string>
#include <thread>
#include <vector>

constexpr int kCount = 1 << 16, kLaunches = 40, kThreads = 4;
std::atomic<int> wrong{0};

__global__ void add_one(int* values) { ++values[blockIdx.x * blockDim.x + threadIdx.x]; }

void work() {
  std::vector<int> values(kCount, 7);
  int* device = nullptr;
  cudaStream_t stream = nullptr;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  cudaMallocAsync(&device, kCount * sizeof(int), stream);
  cudaMemcpyAsync(device, values.data(), kCount * sizeof(int), cudaMemcpyHostToDevice, stream);
  for (int i = 0; i < kLaunches; ++i) add_one<<<kCount / 256, 256, 0, stream>>>(device);
  cudaMemcpyAsync(values.data(), device, kCount * sizeof(int), cudaMemcpyDeviceToHost, stream);
  cudaFreeAsync(device, stream);
  cudaStreamSynchronize(stream);
  cudaStreamDestroy(stream);
  wrong += cudaGetLastError() != cudaSuccess || values != std::vector<int>(kCount, 7 + kLaunches);
}

int main() {
  work();
  puts("ready");
  fflush(stdout);
  for (std::string lengths;;) {
    const auto began = std::chrono::steady_clock::now();
    std::vector<std::thread> threads;
    for (int i = 0; i < kThreads; ++i) threads.emplace_back(work);
    for (std::thread& thread : threads) thread.join();
    lengths += "," + std::to_string(std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count());
    if (pollfd input{STDIN_FILENO, POLLIN}; poll(&input, 1, 0) == 0) continue;
    if (char line = 0; read(STDIN_FILENO, &line, 1) <= 0) break;
    printf("[%s]\n", lengths.c_str() + 1);
    fflush(stdout);
    lengths.clear();
  }
  puts(wrong ? "wrong" : "right");
}
