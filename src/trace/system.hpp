#pragma once

#include <pthread.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <new>
#include <vector>

namespace gpuwhy::trace {

/// `gettid`, which glibc lacks before 2.30. Safe in a signal handler.
inline uint32_t this_thread() { return static_cast<uint32_t>(syscall(SYS_gettid)); }

/// The ids of the process's threads, in order. Empty where /proc does not say.
std::vector<uint32_t> list_threads();

/// Whether it runs, or waits for a CPU or for memory, as in a page fault. False for a thread that has ended.
bool is_busy(uint32_t thread);

/// Returns once each other thread has been seen blocked, or after `patience`.
void await_rest(int64_t patience);

/// False also where /proc does not say.
bool blocks_signal(uint32_t thread, int signal);

/// Reads through the kernel, which stops at the end of what is mapped where a plain copy would fault.
inline ssize_t read_own_memory(uint64_t address, void* out, size_t size) {
  const iovec to{out, size};
  const iovec from{reinterpret_cast<void*>(address), size};  // NOLINT(performance-no-int-to-ptr)
  return process_vm_readv(getpid(), &to, 1, &from, 1, 0);
}

/// The process's one `Part`. It is never destroyed, since the program's threads may call CUDA while it exits.
template <class Part>
Part& the() {
  // In static data, since a pointer to follow costs the hooks a cache miss for each part.
  alignas(Part) static std::array<std::byte, sizeof(Part)> storage;
  [[maybe_unused]] static const auto* const made = new (storage.data()) Part;
  return *std::launder(reinterpret_cast<Part*>(storage.data()));
}

/// Runs the tracer's code on a thread of the program's. Where memory runs out, the program comes first.
template <class Function>
void quietly(const Function& function) noexcept {
  try {
    function();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
  }
}

/// For waiting or reading on a thread of the program's, which must not be cancelled in the midst of a call of CUDA.
class NoCancellation {
 public:
  NoCancellation() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before_); }
  NoCancellation(const NoCancellation&) = delete;
  NoCancellation& operator=(const NoCancellation&) = delete;
  ~NoCancellation() { pthread_setcancelstate(before_, nullptr); }

 private:
  int before_ = PTHREAD_CANCEL_ENABLE;
};

/// While one lives, this thread's calls of CUDA and CUPTI are the tracer's own, and are neither held nor recorded.
class OwnCalls {
 public:
  OwnCalls() { ++depth_; }
  OwnCalls(const OwnCalls&) = delete;
  OwnCalls& operator=(const OwnCalls&) = delete;
  ~OwnCalls() { --depth_; }

  static bool active() { return depth_ > 0 || everywhere_.load(std::memory_order_relaxed); }

  /// For when the tracer's locks may never be released, as in the child of a fork.
  static void make_permanent() { everywhere_ = true; }

 private:
  static inline thread_local int depth_ = 0;
  static inline std::atomic<bool> everywhere_{false};
};

}  // namespace gpuwhy::trace
