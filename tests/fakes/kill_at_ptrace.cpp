// Preloaded into gpuwhy, it kills that straight after its ptrace request number $KILL_AT_PTRACE.
#include <dlfcn.h>
#include <sys/syscall.h>

#include <atomic>
#include <csignal>
#include <cstdlib>

extern "C" long stand_in(long number, long a, long b, long c, long d, long e, long f) __asm__("syscall");

long stand_in(long number, long a, long b, long c, long d, long e, long f) {
  static auto* const real = reinterpret_cast<long (*)(long, ...)>(dlsym(RTLD_NEXT, "syscall"));
  static std::atomic<long> requests{0};
  const long result = real(number, a, b, c, d, e, f);
  const char* last = number == SYS_ptrace ? std::getenv("KILL_AT_PTRACE") : nullptr;
  if (last != nullptr && ++requests == std::strtol(last, nullptr, 10)) raise(SIGKILL);
  return result;
}
