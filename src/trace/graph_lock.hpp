// CUPTI's tracing of the kernels in graphs is not safe between threads. It keeps the nodes of all graphs in one hash
// table, which instantiation writes to and launches read, with no lock. So while the tracer has CUPTI attached, a
// call that makes or changes a graph runs alone, and launches of graphs run only beside each other.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>

namespace gpuwhy::trace {

class GraphLock {
 public:
  enum class Use : uint8_t { none, launch, change };

  /// A launch can block on a full queue, whose kernels may wait for the next launch of a thread that waits here. A call
  /// that has taken this long is blocked and not inside CUPTI, so the others go on.
  static constexpr std::chrono::milliseconds kPatience{2000};

  class Turn {
   public:
    Turn(GraphLock& lock, Use use, std::chrono::milliseconds patience = kPatience)
        : lock_(lock), use_(use != Use::none && lock.required_ ? use : Use::none) {
      if (use_ != Use::none) lock_.take(use_, patience);
    }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() {
      if (use_ != Use::none) lock_.give_back(use_);
    }

   private:
    GraphLock& lock_;
    Use use_;
  };

  /// Switch it at a standstill, when no call is under way.
  void require(bool required) { required_ = required; }

 private:
  void take(Use use, std::chrono::milliseconds patience);
  void give_back(Use use);

  std::atomic<bool> required_{false};
  std::mutex mutex_;
  std::condition_variable freed_;
  int launching_ = 0;
  int changing_ = 0;
  int waiting_to_change_ = 0;  ///< These go first, or launches that overlap could keep them waiting for ever.
  uint64_t turns_ = 0;         ///< That have ended.
};

}  // namespace gpuwhy::trace
