#pragma once

#include <atomic>
#include <mutex>
#include <string>
#include <string_view>

#include "trace/clock.hpp"
#include "trace/system.hpp"
#include "trace/wire.hpp"

namespace gpuwhy::trace {

/// Messages for the recorder, from any thread, in one order. The session's thread sends them.
class Outbox {
 public:
  /// While it is closed, whatever is posted is thrown away.
  void open();
  void close();
  bool is_open() const { return open_.load(std::memory_order_relaxed); }

  /// Whether the recorder has fallen so far behind that events are dropped.
  bool is_full() const { return full_.load(std::memory_order_relaxed); }

  /// For what later messages depend on, and so is never dropped.
  template <class Message>
  void post(const Message& message, std::string_view tail = {}) {
    const std::scoped_lock lock(mutex_);
    if (!is_open()) return;
    wire::append(messages_, message, tail);
    // The session's thread read this memory last, so the next message's lines are fetched ahead.
    __builtin_prefetch(messages_.data() + messages_.size() + 64, 1);
    if (messages_.size() > kCapacity) full_ = true;
  }

  /// False where it had to be dropped, which is counted.
  template <class Message>
  bool post_event(const Message& message) {
    const bool fits = !is_full();
    fits ? post(message) : count_dropped(1);
    return fits;
  }

  void post_status(wire::State state, int64_t time = now(), bool queue_was_empty = false) {
    post(wire::Status{time, state, queue_was_empty ? 1U : 0U});
  }
  void post_notice(std::string_view sentence) { post(wire::Notice{now()}, sentence); }
  void post_fact(std::string_view key, std::string_view value);

  void count_dropped(int64_t records) { dropped_ += records; }
  void note_missed_allocation() { missed_allocation_ = true; }

  /// Exchanges what has gathered, losses included, for the memory of `taken`.
  void take(std::string& taken);

 private:
  /// About 200,000 kernels with their launches: a second of the fastest launching.
  static constexpr size_t kCapacity = 32U << 20U;

  std::mutex mutex_;
  std::string messages_;
  std::atomic<bool> open_{false};
  std::atomic<bool> full_{false};
  std::atomic<int64_t> dropped_{0};
  std::atomic<bool> missed_allocation_{false};
};

inline Outbox& outbox() { return the<Outbox>(); }

}  // namespace gpuwhy::trace
