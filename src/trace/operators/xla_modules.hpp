#pragma once

#include <atomic>
#include <unordered_set>

#include "trace/python_api.hpp"

namespace gpuwhy::trace {

/// Sends the text of the modules that JAX has compiled, from which the recorder labels their kernels.
///
/// Printing a module holds the GIL, so it is done on a thread of the program's, where it disturbs no window: between
/// two, as Python exits, and as `gpuwhy.record()` ends. Only functions of jaxlib's C++ are called, and no Python code
/// runs.
class XlaModules {
 public:
  void reset();

  /// For when JAX turns out to be loaded, or runs a new kernel.
  void note_news() { has_news_ = true; }

  /// On the tracer's thread.
  void advance(bool window_is_open, bool is_urgent = false);

  /// On a thread of Python's: sends those that it has not sent yet, and begins none after `patience`.
  void send(int64_t patience = INT64_MAX);

  bool has_more() const;

 private:
  void send_executable(const PythonApi& python, void* executable);

  std::atomic<bool> is_wanted_{false};
  std::atomic<bool> has_news_{false};
  std::atomic<bool> is_asked_{false};  ///< An errand is waiting or under way.
  std::atomic<int64_t> next_send_{0};
  std::atomic<bool> forgets_{false};

  // With the GIL.
  std::unordered_set<void*> sent_;
  int64_t spent_ = 0;
};

}  // namespace gpuwhy::trace
