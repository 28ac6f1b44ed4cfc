#include "trace/call_sites.hpp"

#include <fcntl.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "trace/outbox.hpp"
#include "trace/system.hpp"

namespace gpuwhy::trace {

void CallSites::reset(const wire::PythonOffsets& python) {
  PythonSites fresh(python);
  const std::scoped_lock lock(mutex_, map_mutex_);
  count_ = newest_of_python_ = 0;
  libraries_loaded_ = 0;
  python_ = std::move(fresh);
  native_ = {};
}

std::optional<uint32_t> CallSites::find_python() {
  const std::scoped_lock lock(mutex_);
  const auto site = python_.find(count_);
  newest_of_python_ = std::max(newest_of_python_, site.value_or(0));
  return site;
}

uint32_t CallSites::python_here() { return find_python().value_or(0); }

[[gnu::noinline]] uint32_t CallSites::here() {
  const auto base = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
  if (const auto site = find_python()) return *site;
  const uintptr_t top = NativeSites::stack_top(base);
  {
    const std::scoped_lock lock(mutex_);
    if (const uint32_t site = native_.find(base, top).site; site != 0 || top == 0 || native_.is_full()) return site;
  }
  const uint32_t site = learn_native(base);
  asm volatile("");  // Keeps this frame, which `base` points into, from being dropped for a tail call.
  return site;
}

// Unwinding takes the loader's lock, which a thread may hold as it calls CUDA from a library's constructor. So none of
// the tracer's is held meanwhile.
uint32_t CallSites::learn_native(uintptr_t base) {
  auto frames = NativeSites::unwind(base);
  post_module_map();
  const std::scoped_lock lock(mutex_);
  return native_.add(base, std::move(frames), count_);
}

void CallSites::post_module_map() {
  uint64_t loaded = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t, void* out) {
        *static_cast<uint64_t*>(out) = library->dlpi_adds + library->dlpi_subs;
        return 1;
      },
      &loaded);
  const std::scoped_lock lock(map_mutex_);
  if (loaded <= libraries_loaded_) return;
  libraries_loaded_ = loaded;

  const NoCancellation no_cancellation;
  const int fd = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
  if (fd < 0) return;
  std::string text;
  std::array<char, 2048> block{};
  for (ssize_t got = 0; (got = read(fd, block.data(), block.size())) > 0;)
    text.append(block.data(), static_cast<size_t>(got));
  close(fd);
  the<Outbox>().post(wire::ModuleMap{now()}, text);
}

}  // namespace gpuwhy::trace
