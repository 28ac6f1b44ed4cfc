#pragma once

#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cstdint>
#include <set>
#include <string>

namespace gpuwhy::trace {

/// `gettid`, which glibc lacks before 2.30. Safe in a signal handler.
inline uint32_t this_thread() { return static_cast<uint32_t>(syscall(SYS_gettid)); }

/// The ids of the process's threads. Empty where /proc does not say.
std::set<std::string> list_threads();

/// Whether every other thread of the process is blocked, now or within about 10 ms. False where /proc does not say.
bool await_rest();

/// Reads through the kernel, which stops at the end of what is mapped where a plain copy would fault.
inline ssize_t read_own_memory(uint64_t address, void* out, size_t size) {
  const iovec to{out, size};
  const iovec from{reinterpret_cast<void*>(address), size};  // NOLINT(performance-no-int-to-ptr)
  return process_vm_readv(getpid(), &to, 1, &from, 1, 0);
}

/// The same for all of `size`, and also where the system forbids `process_vm_readv`.
bool copy_own_memory(uint64_t address, void* out, size_t size);

}  // namespace gpuwhy::trace
