// Keeps the program's threads out of CUPTI while it is finalized.
//
// cuptiFinalize frees what CUPTI's callbacks use, and does not wait for them. The gate of the driver's hooks cannot
// prevent that, since a call of the runtime API gets its callback before it reaches the driver. But the driver enters
// CUPTI through one pointer, which it keeps in its static data. The tracer puts its own function there, which counts
// the callbacks in flight. This gate closes in one atomic step, and only at a count of 0. From then on CUPTI is sure to
// be finalized, so the callbacks of other threads are dropped: no thread ever waits here, whatever locks it holds.
//
// CUPTI also counts the entries and exits of each runtime function. An exit whose entry it has not counted makes it
// overlook that function as it is finalized, and every later call of it then uses freed memory. So the gate drops the
// exit of a call that began before CUPTI was last finalized, or while its callbacks were being enabled.
#pragma once

#include <atomic>
#include <cstdint>

namespace gpuwhy::trace {

class CallbackGate {
 public:
  /// Call it after anything that may have started CUPTI. `in_cupti` is any function of that copy's.
  void install(const void* in_cupti);

  /// Whether no callback can get past it.
  bool is_installed() const;

  /// The calling thread's own callbacks still pass. False where others were in flight for all of `patience`.
  bool close(int64_t patience);
  void open();

  /// While one lives, CUPTI hears of no call of the runtime API.
  class Mute {
   public:
    explicit Mute(CallbackGate& gate) : epoch_(gate.epoch_) { ++epoch_; }
    Mute(const Mute&) = delete;
    Mute& operator=(const Mute&) = delete;
    ~Mute() { ++epoch_; }

   private:
    std::atomic<uint32_t>& epoch_;
  };

 private:
  using Callback = void(void* user, uint32_t domain, uint32_t id, const void* data);
  static Callback on_callback;
  bool admits_runtime_call(bool exits, bool closed) const;

  static constexpr uint32_t kClosed = 1U << 31U;
  std::atomic<uint32_t> state_{0};  ///< The count, and that bit.
  std::atomic<uint32_t> epoch_{0};  ///< A call must begin and end in the same one. It is odd while muted.
  std::atomic<Callback*> original_{nullptr};
  uintptr_t* slot_ = nullptr;
  int searches_ = 0;
  static inline thread_local bool closed_here_ = false;
};

}  // namespace gpuwhy::trace
