// A job for `gpuwhy capture`, which runs until its standard input closes and says whether it noticed anything.
//
//   registers  its one thread never blocks, and keeps values in the vector registers
//   threads    threads allocate, load libraries and wait in every way, while one launches
//   loader     its one thread sleeps with the loader's lock held
//   deadlock   two threads each wait for the other's mutex
#include <cuda.h>
#include <dlfcn.h>
#include <link.h>
#include <poll.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace {

std::atomic<int> faults{0};
std::atomic<bool> ending{false};
CUfunction kernel = nullptr;

bool is_told_to_end(int milliseconds) {
  pollfd input{STDIN_FILENO, POLLIN};
  const int ready = poll(&input, 1, milliseconds);
  faults += ready < 0 ? 1 : 0;
  return ready > 0;
}

void launch() {
  uint64_t nanoseconds = 20'000;
  void* parameters[] = {&nanoseconds};
  faults += cuLaunchKernel(kernel, 4096, 1, 1, 256, 1, 1, 0, nullptr, parameters, nullptr) != CUDA_SUCCESS ? 1 : 0;
  cuCtxSynchronize();
}

#ifdef __x86_64__
/// The upper halves of these registers are what a signal's frame loses first.
__attribute__((target("avx"), noinline)) void count_in_vectors() {
  using Vector = double __attribute__((vector_size(32)));
  constexpr int kRounds = 3'000'000;
  Vector sum{}, step{1, 2, 3, 4};
  for (int round = 0; round < kRounds; ++round) {
    asm volatile("" : "+x"(sum), "+x"(step));
    sum += step;
  }
  for (int lane = 0; lane < 4; ++lane) faults += sum[lane] != (lane + 1.0) * kRounds ? 1 : 0;
}
#else
void count_in_vectors() {}
#endif

void keep_registers() {
  static std::array<char, 1U << 16U> room;
  stack_t stack{.ss_sp = room.data(), .ss_size = room.size()};
  sigset_t mask;
  sigemptyset(&mask);
  sigaddset(&mask, SIGUSR1);
  sigaltstack(&stack, nullptr);
  pthread_sigmask(SIG_SETMASK, &mask, nullptr);
  while (!is_told_to_end(0)) {
    count_in_vectors();
    launch();
  }
  sigaltstack(nullptr, &stack);
  pthread_sigmask(SIG_SETMASK, nullptr, &mask);
  faults += stack.ss_sp != room.data() || sigismember(&mask, SIGUSR1) == 0 || sigismember(&mask, SIGTERM) != 0 ? 1 : 0;
}

void keep_threads_busy() {
  std::vector<std::jthread> threads;
  const auto repeat = [&](auto work) {
    threads.emplace_back([work] {
      while (!ending) work();
    });
  };
  repeat([] {
    std::vector<std::string> blocks(50, std::string(200'000, 'x'));
    faults += usleep(200) != 0 ? 1 : 0;
  });
  repeat([] {
    dlclose(dlopen("libresolv.so.2", RTLD_NOW));
    faults += usleep(500) != 0 ? 1 : 0;
  });
  repeat([poller = epoll_create1(0)] {
    epoll_event event{};
    faults += epoll_wait(poller, &event, 1, 50) != 0 ? 1 : 0;
  });
  while (!is_told_to_end(2)) launch();
  ending = true;
}

void hold_loader() {
  dl_iterate_phdr(
      [](dl_phdr_info*, size_t, void*) {
        while (!is_told_to_end(50)) {
        }
        return 1;
      },
      nullptr);
}

std::mutex one, other;

__attribute__((noinline)) void take_in_reverse() {
  other.lock();
  usleep(50'000);
  one.lock();  // stands: second
  ++faults;
}

__attribute__((noinline)) void deadlock() {
  one.lock();
  std::thread(take_in_reverse).detach();
  std::thread([] {
    while (!is_told_to_end(-1)) {
    }
    std::puts("faults=0");
    std::fflush(stdout);
    _exit(0);
  }).detach();
  usleep(50'000);
  other.lock();  // stands: first
  ++faults;
}

}  // namespace

int main(int, char** argv) {
  const std::string mode = argv[1];
  CUcontext context = nullptr;
  cuInit(0);
  cuDevicePrimaryCtxRetain(&context, 0);
  cuCtxSetCurrent(context);
  cuModuleGetFunction(&kernel, nullptr, "_Z5relaxPfii");
  std::puts("ready");
  std::fflush(stdout);
  if (mode == "registers") keep_registers();
  if (mode == "threads") keep_threads_busy();
  if (mode == "loader") hold_loader();
  if (mode == "deadlock") deadlock();
  std::printf("faults=%d\n", faults.load());
  return 0;
}
