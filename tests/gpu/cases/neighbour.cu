// Another user's process, which gpuwhy does not trace, keeps the GPU busy. Fixed: it is not there.
#include <signal.h>
#include <unistd.h>

#include "common.cuh"

int main(int argc, char** argv) {
  const int n = 4 << 20;
  float* data;
  int ready[2];
  pid_t other = 0;
  CHECK(pipe(ready));
  if (!has(argc, argv, "--fixed")) {
    if (fork() == 0) {
      if (fork() != 0) _exit(0);  // Its parent ends, so it is no descendant.
      unsetenv("CUDA_INJECTION64_PATH");
      alarm(20);
      other = getpid();
      CHECK(cudaMalloc(&data, n * sizeof(float)));
      CHECK(write(ready[1], &other, sizeof other) < 0);
      for (;;) relax<<<4096, 256>>>(data, n, 20000);
    }
    CHECK(read(ready[0], &other, sizeof other) < 0);
  }
  CHECK(cudaMalloc(&data, n * sizeof(float)));
  steady(3000, [&](int) { relax<<<4096, 256>>>(data, n, 3000); });
  if (other) kill(other, SIGTERM);
}
