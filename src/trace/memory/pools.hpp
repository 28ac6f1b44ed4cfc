#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <string_view>

#include "trace/python_api.hpp"
#include "trace/wire.hpp"

namespace gpuwhy::trace {

/// Asks the allocators of JAX and CuPy what they hold, and PyTorch's for its limit.
class Pools {
 public:
  void reset();
  void note_framework(bool has_pool) { (has_pool ? has_pools_ : has_news_) = true; }

  /// On the tracer's thread.
  void advance();

  /// On a thread of Python's.
  void poll();

 private:
  void poll_jax(const PythonApi& python);
  void poll_cupy(const PythonApi& python, uint32_t device);
  static void poll_torch(const PythonApi& python, uint32_t device);
  void post(std::string_view framework, wire::TensorSample sample);

  std::atomic<bool> has_pools_{false};  ///< JAX or CuPy is loaded.
  std::atomic<bool> has_news_{false};   ///< PyTorch has reserved more than before.
  std::atomic<bool> is_pending_{false};
  std::atomic<bool> forgets_{false};
  std::atomic<int64_t> next_poll_{0};

  /// With the GIL: a hash of the last sample of each framework and device.
  std::map<std::pair<std::string_view, uint32_t>, uint64_t> posted_;
};

}  // namespace gpuwhy::trace
