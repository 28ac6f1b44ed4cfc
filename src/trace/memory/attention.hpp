#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

#include "trace/hash.hpp"

namespace gpuwhy::trace {

/// Chooses the allocations that are followed, with their stack and their module, within a fixed share of the time.
///
/// Steps repeat, so a new peak comes only with something new: a higher mark, a size or a line not seen before. After
/// such news every allocation is followed for about two steps. Otherwise only the largest blocks are. Its counters are
/// not exact where several threads allocate, and need not be.
class Attention {
 public:
  enum class Choice : uint8_t { skip, large, every };

  /// Most allocations are. It counts such a one, which then needs no `on_allocation`.
  bool is_routine(uint64_t bytes, uint64_t live) {
    if (bytes >= kSmallest || live > get(mark_) || get(eager_) > 0) return false;
    add(blocks_, 1);
    return true;
  }

  Choice on_allocation(uint64_t bytes, uint64_t live) {
    add(blocks_, 1);
    if (live > get(mark_)) {
      set(mark_, live + (live / 100));
      note_news();
    } else if (bytes >= kSmallest && is_new_size(bytes) && get(credit_) > kMostCredit / 2) {
      note_news();
    }
    if (get(eager_) > 0 && get(credit_) > 0) {
      add(eager_, -1);
      add(credit_, -1);
      return Choice::every;
    }
    set(eager_, 0);
    if (bytes < get(threshold_)) return Choice::skip;
    add(large_, 1);
    if (get(large_) % kLargeInPeriod == 0) set(threshold_, 2 * get(threshold_));
    return Choice::large;
  }

  void on_release() { add(blocks_, -1); }

  /// A step makes several allocations for each block that is live.
  void note_news() { set(eager_, std::max({get(eager_), kShortestStretch, 8 * get(blocks_)})); }

  /// Ten times a second.
  void next_period() {
    set(credit_, std::min(get(credit_) + kCreditInPeriod, kMostCredit));
    if (large_.exchange(0) < kLargeInPeriod / 3) set(threshold_, std::max(get(threshold_) / 2, kSmallest));
  }

  void reset() {
    for (auto* counter : {&blocks_, &eager_, &large_}) *counter = 0;
    for (auto& bits : sizes_) bits = 0;
    mark_ = 0;
    credit_ = kMostCredit;
    threshold_ = kSmallest;
  }

 private:
  // At a few microseconds a block, these come to some tenths of a second once, and then to tenths of a percent.
  static constexpr int64_t kMostCredit = 100'000;
  static constexpr int64_t kCreditInPeriod = 100;
  static constexpr int64_t kLargeInPeriod = 50;

  static constexpr int64_t kShortestStretch = 4096;
  static constexpr uint64_t kSmallest = 1U << 20U;

  template <class Value>
  static Value get(const std::atomic<Value>& from) {
    return from.load(std::memory_order_relaxed);
  }
  template <class Value>
  static void set(std::atomic<Value>& to, std::type_identity_t<Value> value) {
    to.store(value, std::memory_order_relaxed);
  }
  static void add(std::atomic<int64_t>& to, int64_t more) { set(to, get(to) + more); }

  bool is_new_size(uint64_t bytes) {
    const uint64_t hash = mix(0, bytes);
    std::atomic<uint64_t>& word = sizes_[(hash >> 6U) % sizes_.size()];
    const uint64_t bit = uint64_t{1} << (hash % 64);
    if ((get(word) & bit) != 0) return false;
    set(word, get(word) | bit);
    return true;
  }

  std::atomic<uint64_t> mark_{0};
  std::atomic<int64_t> blocks_{0};
  std::atomic<int64_t> eager_{0};  ///< How many more are all followed.
  std::atomic<uint64_t> threshold_{kSmallest};
  std::atomic<int64_t> credit_{kMostCredit};
  std::atomic<int64_t> large_{0};  ///< Followed for their size, in this period.
  std::array<std::atomic<uint64_t>, 512> sizes_{};
};

}  // namespace gpuwhy::trace
