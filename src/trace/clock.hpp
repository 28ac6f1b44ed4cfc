#pragma once

#include <cstdint>
#include <cstdlib>
#include <ctime>
#include <deque>

namespace gpuwhy::trace {

constexpr int64_t kMillisecond = 1'000'000;

/// Safe in a signal handler.
inline int64_t now() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (time.tv_sec * 1'000'000'000) + time.tv_nsec;
}

/// Maps CUPTI's times to CLOCK_MONOTONIC. CUPTI's clock is the wall clock, which can step, or on WSL one that drifts.
class ClockMap {
 public:
  /// `cupti_time` was read between the monotonic times `before` and `after`.
  void observe(int64_t before, uint64_t cupti_time, int64_t after) {
    const int64_t error = after - before;
    const int64_t offset = before + (error / 2) - static_cast<int64_t>(cupti_time);
    if (eras_.empty() || std::abs(offset - eras_.back().offset) > kTolerance + error) {
      eras_.push_back({latest_, offset});
      if (eras_.size() > kMostEras) eras_.pop_front();
    }
    latest_ = after;
  }

  /// What to add to `cupti_time`: the newest offset that puts it at a time when that offset may have held.
  int64_t offset_for(uint64_t cupti_time) const {
    for (auto era = eras_.rbegin(); era != eras_.rend(); ++era) {
      const int64_t time = static_cast<int64_t>(cupti_time) + era->offset;
      if (time >= era->since && time <= latest_ + kLongestUnobserved) return era->offset;
    }
    return eras_.empty() ? 0 : eras_.back().offset;
  }

 private:
  /// Reading the clocks jitters by less than this; following the jitter would reorder events.
  static constexpr int64_t kTolerance = 5'000;
  static constexpr int64_t kLongestUnobserved = 100 * kMillisecond;
  static constexpr size_t kMostEras = 256;

  struct Era {
    int64_t since;
    int64_t offset;
  };
  std::deque<Era> eras_;
  int64_t latest_ = 0;
};

}  // namespace gpuwhy::trace
