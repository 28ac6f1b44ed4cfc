// Launches empty kernels back to back, and prints the time that each took and its peak memory in kB.
#include <sys/resource.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>

__global__ void nothing() {}

double seconds() { return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count(); }

int main(int, char** argv) {
  const long count = atol(argv[1]);
  nothing<<<1, 1>>>();
  cudaDeviceSynchronize();
  const double start = seconds();
  for (long i = 1; i < count; i++) nothing<<<1, 1>>>();
  if (cudaDeviceSynchronize() != cudaSuccess) return 1;
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  printf("launches %.9f %ld\n", (seconds() - start) / count, usage.ru_maxrss);
}
