// A moment at which CUPTI can come or go.
//
// Starting and finalizing CUPTI both wait for the GPU, and block every launch meanwhile. A kernel that waits for a
// later launch, as a receive does for its send, would never end. They also free and make state that other threads'
// calls use. So the tracer holds the program's calls at the gate, for a bounded time, until none is inside the driver
// and nothing is queued. That costs little: while there is a queue to wait for, the GPU is at work.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>

namespace gpuwhy::trace {

class Standstill {
 public:
  /// False where it has found that the program does not stand still after all, and has changed nothing.
  using Action = std::function<bool()>;

  /// For a thread of the program's. Holds the program for at most `patience`, and runs
  /// `action` if it comes to a standstill. True if it did.
  bool reach(int64_t patience, const Action& action) { return hold(patience, action, true); }

  /// The same for the tracer's thread, to call again and again. It first watches the queue drain without holding
  /// anything, so a program whose kernel never ends is never held.
  bool approach(const Action& action);

  /// Forgets what `approach` has watched, once the action is no longer wanted.
  void call_off() { watching_since_ = 0; }

  /// Whether a failure has cost the program so much that it is too early to try again.
  bool is_backing_off() const;

  /// Whether `approach` has failed, or has watched for long.
  bool seems_out_of_reach() const;

  /// Ends the waiting that is under way, from another thread.
  void cut_short() { ++cuts_; }

  /// While one lives, waiting is cut short, for another thread that needs the controller.
  class Interruption {
   public:
    explicit Interruption(Standstill& standstill) : count_(standstill.interruptions_) { ++count_; }
    Interruption(const Interruption&) = delete;
    Interruption& operator=(const Interruption&) = delete;
    ~Interruption() { --count_; }

   private:
    std::atomic<int>& count_;
  };

 private:
  bool hold(int64_t patience, const Action& action, bool caller_is_held);
  bool await(int64_t deadline, const std::function<bool()>& condition) const;

  std::atomic<int> interruptions_{0};
  std::atomic<uint64_t> cuts_{0};
  int64_t watching_since_ = 0;
  int64_t next_try_ = 0;
  int failures_ = 0;  ///< In a row.
};

}  // namespace gpuwhy::trace
