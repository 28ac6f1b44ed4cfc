// `gpuwhy capture` and `gpuwhy.record()` bring the tracer into a program that already uses CUDA. A stream capture may
// then be under way which the hooks have not seen begin, and marking the queues or starting CUPTI would spoil it. The
// driver has no harmless way to ask whether any stream is being captured, so the tracer learns it from the launches.
#pragma once

#include <cuda.h>

#include <atomic>
#include <cstdint>

namespace gpuwhy::trace {

class Arrival {
 public:
  /// Before the hooks are installed. Until `is_over`, the queues count as being captured.
  void begin(bool caller_captures);
  static bool is_over() { return !is_pending_.load(std::memory_order_relaxed); }

  /// For a thread of the program's, which would otherwise go on untraced. Returns early on finding a capture.
  void sit_out();

  /// For the hooks, on the program's threads. `in_own_capture` says that they have seen this thread begin one.
  void note_launch(CUstream stream, bool in_own_capture);
  void note_end_of_capture() { in_unseen_capture_ = false; }

  bool has_seen_launch() const { return has_seen_launch_; }

 private:
  void end_if_due();

  static inline std::atomic<bool> is_pending_{false};
  std::atomic<bool> in_unseen_capture_{false};
  std::atomic<bool> has_seen_launch_{false};
  std::atomic<int64_t> began_{0};
};

}  // namespace gpuwhy::trace
