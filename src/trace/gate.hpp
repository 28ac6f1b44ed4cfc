#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>

namespace gpuwhy::trace {

/// Counts the threads that are inside the driver, and can keep more from entering.
class Gate {
 public:
  /// A thread's stay inside. It waits while the gate is closed.
  class Pass {
   public:
    explicit Pass(Gate& gate) : gate_(gate) {
      inside_here_ = true;
      ++gate_.inside_;
      if (gate_.closed_) gate_.wait();
    }
    Pass(const Pass&) = delete;
    Pass& operator=(const Pass&) = delete;
    ~Pass() {
      gate_.inside_.fetch_sub(1, std::memory_order_release);
      inside_here_ = false;
    }

   private:
    Gate& gate_;
  };

  /// Makes the calling thread pass the gate as it exits, too. The driver then destroys the thread's own stream, and
  /// CUPTI its state, in no call that has a hook.
  void watch_exit() {
    if (!watched_here_) begin_to_watch_exit();
  }

  static bool is_inside() { return inside_here_; }
  bool others_inside() const { return inside_ > (inside_here_ ? 1 : 0); }

  void close();

  /// Returns for how many nanoseconds a thread has waited.
  int64_t open();

 private:
  void wait();
  void begin_to_watch_exit();
  void enter_for_exit();

  static inline thread_local bool watched_here_ = false;
  static inline thread_local bool inside_here_ = false;
  std::atomic<int> inside_{0};
  std::atomic<bool> closed_{false};
  std::mutex mutex_;
  std::condition_variable opened_;
  int64_t waiting_since_ = 0;
};

}  // namespace gpuwhy::trace
