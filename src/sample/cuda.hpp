#pragma once

#include <string>
#include <vector>

#include "model/events.hpp"
#include "sample/gpu.hpp"

namespace gpuwhy {

/// The CUDA driver, loaded at run time. A process that has done so cannot fork a working CUDA program.
class Cuda {
 public:
  /// Throws `Error` with the cause and what to do about it.
  Cuda();

  /// "13.0": the newest CUDA that it supports.
  std::string version() const;

  /// For each of CUDA's device numbers, which of `gpus` it is, or null. CUDA itself is asked, and so every form of
  /// CUDA_VISIBLE_DEVICES and CUDA_DEVICE_ORDER is honoured.
  std::vector<Gpu*> devices_among(std::vector<Gpu>& gpus) const;

  /// Times repeated copies of `bytes` between a device and host memory that this thread allocates.
  /// Gives each one's bytes a second. Throws `Error`.
  std::vector<double> time_copies(int ordinal, Direction direction, MemoryKind host_memory, size_t bytes) const;

 private:
  template <class Function, class... Arguments>
  int call(const char* name, Arguments... arguments) const;
  void check(int result, const char* function) const;

  void* library_;
};

}  // namespace gpuwhy
