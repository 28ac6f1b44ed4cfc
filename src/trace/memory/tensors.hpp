#pragma once

#include <array>
#include <atomic>
#include <mutex>
#include <unordered_map>

#include "trace/memory/attention.hpp"
#include "trace/wire.hpp"

namespace gpuwhy::trace {

/// Follows PyTorch's CUDA allocator, which tells PyTorch's profiler of each block and each failure through two
/// functions of another library. The tracer puts its own in between, and passes every call on.
///
/// Each call has the allocator's totals, so the peak is exact with no block followed. The calls come with the
/// allocator's lock held, so nothing here takes the GIL.
class Tensors {
 public:
  /// Hooks the frameworks that are loaded. It takes the loader's lock.
  static void install();

  /// For when the program may have loaded another since.
  void note_driver_allocation() { may_have_loaded_.store(true, std::memory_order_relaxed); }

  void reset();

  /// On the tracer's thread.
  void advance();

  /// Of each GPU whose figures have changed.
  void post_samples();

  /// For when the program does what it has not done before.
  void note_news();

  /// Says that a block holds weights or an optimizer's state.
  void identify(wire::TensorRole role);

  bool is_in_use(uint32_t device) const { return device < gpus_.size() && gpus_[device].reserved > 0; }

  /// On a thread whose context is that GPU's. `fraction` is the share of the card that PyTorch may take.
  void measure_room(uint32_t device, double fraction = 0);

 private:
  /// All that a routine call reads and writes is in its first cache line.
  struct alignas(64) Gpu {
    std::atomic<int64_t> live{0}, most{0}, least{INT64_MAX}, reserved{0};
    std::atomic<bool> has_changed{false};
    Attention attention;
    std::atomic<int64_t> most_reserved{0}, room{-1}, limit{-1};

    // With the mutex held.
    int64_t last_live = -1;
    int64_t peak = 0;
    int64_t record_reserved = 0;

    void set_live(int64_t bytes);
  };

  static void on_usage(void* address, int64_t bytes, size_t live, size_t reserved, uintptr_t device);
  static void on_failure(int64_t bytes, size_t live, size_t reserved, uintptr_t device);
  [[gnu::noinline]] void count(uintptr_t address, int64_t bytes, int64_t live, int64_t reserved, uint32_t device);
  bool count_routine(uintptr_t address, int64_t bytes, int64_t live, int64_t reserved, uint32_t device);
  void follow(wire::TensorMade made);
  void release(uintptr_t address, uint32_t device);
  void note_reserved(uint32_t device, int64_t reserved);
  std::atomic<uint32_t>& followed_near(uintptr_t address) { return followed_near_[mix(0, address) % kBuckets]; }

  static constexpr size_t kBuckets = 8192;
  static constexpr size_t kGpus = 32;

  std::array<Gpu, kGpus> gpus_;
  std::array<std::atomic<uint32_t>, kBuckets> followed_near_{};  ///< Spares most releases the mutex.
  std::atomic<bool> may_have_loaded_{false};
  int64_t next_install_ = 0;
  int64_t next_sample_ = 0;

  std::mutex mutex_;
  std::unordered_map<uintptr_t, bool> followed_;  ///< And whether it has been identified.
  uint32_t newest_site_ = 0;
};

/// With the time, and with the device and its free memory where the calling thread has a context.
wire::MemoryFailure failure_here(wire::FailureSource source);

}  // namespace gpuwhy::trace
