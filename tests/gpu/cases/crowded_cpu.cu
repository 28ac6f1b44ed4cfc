// The feeding thread shares its one CPU with three threads that spin. Fixed: they have other CPUs.
#include <sched.h>

#include <atomic>
#include <thread>
#include <vector>

#include "common.cuh"

int main(int argc, char** argv) {
  const int n = 1 << 20;
  float* data;
  CHECK(cudaMalloc(&data, n * sizeof(float)));
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  if (!has(argc, argv, "--fixed")) sched_setaffinity(0, sizeof one, &one);
  std::atomic<bool> stop{false};
  std::vector<std::thread> crowd;
  for (int i = 0; i < 3; i++) {
    crowd.emplace_back([&] {
      while (!stop) {
      }
    });
  }
  steady(1000, [&](int) {
    relax<<<4096, 256>>>(data, n, 12000);
    cudaDeviceSynchronize();
  });
  stop = true;
  for (auto& thread : crowd) thread.join();
}
