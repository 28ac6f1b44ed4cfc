// Things that programs do which could trip a tracer. The argument names one; any other word only launches.
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <string>
#include <thread>
#include <vector>

#include "../cases/common.cuh"

__device__ unsigned launches;

__global__ void count() { atomicAdd(&launches, 1); }

__global__ void linger(unsigned long long nanoseconds) {
  unsigned long long start = 0, now = 0;
  do {
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    if (start == 0) start = now;
  } while (now - start < nanoseconds);
}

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

// It polls, as NCCL's watchdog does.
void watch_until_input_ends(volatile int* flag) {
  for (pollfd input{0, POLLIN}; poll(&input, 1, 100) <= 0;) cudaStreamQuery(nullptr);
  *flag = 1;
}

long resident_bytes() {
  long pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * sysconf(_SC_PAGESIZE);
}

void say_what_graphs_take() {
  cudaGraph_t graph;
  cudaGraphExec_t ready;
  CHECK(cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeGlobal));
  count<<<1, 1, 0, cudaStreamPerThread>>>();
  CHECK(cudaStreamEndCapture(cudaStreamPerThread, &graph));
  CHECK(cudaGraphInstantiate(&ready, graph));
  long before = 0;
  for (int round = 0; round < 2; round++) {  // The first fills the queues and buffers.
    before = resident_bytes();
    for (int i = 0; i < 400'000; i++) CHECK(cudaGraphLaunch(ready, cudaStreamPerThread));
    CHECK(cudaDeviceSynchronize());
  }
  printf("%ld\n", resident_bytes() - before);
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
    std::thread(watch_until_input_ends, flag).detach();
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
  } else if (habit == "pause") {
    sleep(2);
  } else if (habit == "endless") {  // Until its input ends.
    for (pollfd input{0, POLLIN}; poll(&input, 1, 20) <= 0;) work(1);
  } else if (habit == "queue") {  // Half a minute of work, all at once.
    for (int i = 0; i < 100; i++) linger<<<1, 1>>>(300'000'000);
  } else if (habit == "greed") {
    void* block;
    CHECK(cudaMalloc(&block, size_t{1} << 42));
  } else if (habit == "graphs") {
    wait_for_input();
    say_what_graphs_take();
  }
  work(100);
  say_count();
  if (habit == "reset") CHECK(cudaDeviceReset());
  return 5;
}
