#pragma once

#include <cstdint>
#include <mutex>

#include "trace/native_sites.hpp"
#include "trace/python_sites.hpp"

namespace gpuwhy::trace {

/// Numbers the stacks from which the program calls CUDA. Each is posted once, so a call carries only a number.
class CallSites {
 public:
  /// Forgets every site, for a new recording or for none.
  void reset(const wire::PythonOffsets& python);

  /// The calling thread's Python stack, or its native one where it runs no Python. 0 is unknown.
  uint32_t here();

  /// 0 where it runs no Python.
  uint32_t python_here();

  /// Whether that site is the last of Python's to have been numbered.
  bool is_newest_of_python(uint32_t site) {
    const std::scoped_lock lock(mutex_);
    return site == newest_of_python_;
  }

  /// As `PythonSites::receivers`.
  std::span<uintptr_t> receivers(std::string_view file, std::string_view method, std::span<uintptr_t> room) {
    const std::scoped_lock lock(mutex_);
    return python_.receivers(file, method, room);
  }

  /// Posts /proc/self/maps, if libraries have come or gone since the last time.
  void post_module_map();

 private:
  std::optional<uint32_t> find_python();
  uint32_t learn_native(uintptr_t base);

  std::mutex mutex_;
  uint32_t count_ = 0;
  uint32_t newest_of_python_ = 0;
  PythonSites python_;
  NativeSites native_;
  std::mutex map_mutex_;
  uint64_t libraries_loaded_ = 0;
};

}  // namespace gpuwhy::trace
