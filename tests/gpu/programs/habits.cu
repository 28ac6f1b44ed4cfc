// Things that programs do which could trip a tracer: habits fork|exec|close|_exit|reset|threads|loop|hang|daemon
#include <sys/wait.h>
#include <unistd.h>

#include <string>
#include <thread>
#include <vector>

#include "../cases/common.cuh"

__device__ unsigned launches;

__global__ void count() { atomicAdd(&launches, 1); }

__global__ void wait_for(volatile int* flag) {
  while (*flag == 0) __nanosleep(1000);
}

void work(int kernels, cudaStream_t stream = nullptr) {
  for (int i = 0; i < kernels; i++) count<<<1, 1, 0, stream>>>();
  CHECK(cudaStreamSynchronize(stream));
}

void say_count() {
  unsigned seen = 0;
  CHECK(cudaMemcpyFromSymbol(&seen, launches, sizeof seen));
  printf("%u\n", seen);
  fflush(stdout);
}

void wait_for_input() {
  char ignored;
  if (read(0, &ignored, 1) < 0) exit(1);
}

int main(int, char** argv) {
  const std::string habit = argv[1];
  if (habit == "daemon" && (fork() != 0 || setsid() < 0)) return 5;
  if (habit == "hang") {  // Until its input ends.
    int* flag;
    CHECK(cudaMallocHost(&flag, sizeof *flag));
    *flag = 1;
    wait_for<<<1, 1>>>(flag);
    work(1);
    *flag = 0;
    work(98);
    wait_for<<<1, 1>>>(flag);
    std::thread([flag] { wait_for_input(), *static_cast<volatile int*>(flag) = 1; }).detach();
    CHECK(cudaDeviceSynchronize());
  }
  work(100);
  say_count();
  if (habit == "fork") {
    if (fork() == 0) exit(0);
    wait(nullptr);
  } else if (habit == "exec") {
    execl(argv[0], argv[0], "plain", nullptr);
  } else if (habit == "close") {
    for (int fd = 3; fd < 1024; fd++) close(fd);
    sleep(1);
    _exit(5);  // CUDA's own exit handlers need its descriptors.
  } else if (habit == "_exit") {
    _exit(5);
  } else if (habit == "reset") {
    CHECK(cudaDeviceReset());
    sleep(3);  // The tracer wonders whether it still has CUPTI.
  } else if (habit == "threads") {
    std::vector<std::thread> threads;
    for (int i = 0; i < 32; i++) threads.emplace_back([] { work(500, cudaStreamPerThread); });
    for (std::thread& thread : threads) thread.join();
  } else if (habit == "loop") {
    wait_for_input();
    work(20'000);
  }
  work(100);
  say_count();
  if (habit == "reset") CHECK(cudaDeviceReset());
  return 5;
}
