#include "trace/gate.hpp"

#include <pthread.h>
#include <unistd.h>

#include <climits>
#include <utility>

#include "trace/clock.hpp"
#include "trace/system.hpp"

namespace gpuwhy::trace {
namespace {

/// Longer than any hold. If CUPTI should need a lock of a thread that waits here, as the loader's, this ends it.
/// It is counted in slices, so that a process that was stopped meanwhile has not used it up.
constexpr std::chrono::milliseconds kSlice{100};
constexpr int kMostSlices = 80;

}  // namespace

void Gate::wait() {
  const NoCancellation no_cancellation;
  std::unique_lock lock(mutex_);
  if (!closed_) return;
  --inside_;
  if (waiting_since_ == 0) waiting_since_ = now();
  for (int slice = 0; slice < kMostSlices && closed_; ++slice) opened_.wait_for(lock, kSlice, [&] { return !closed_; });
  ++inside_;
}

// The destructors of thread_local objects run before those of pthread keys, which the driver and CUPTI use.
void Gate::begin_to_watch_exit() {
  struct Watch {
    Gate* gate;
    ~Watch() { gate->enter_for_exit(); }
  };
  watched_here_ = true;
  if (this_thread() == static_cast<uint32_t>(getpid())) return;
  static thread_local const Watch watch{this};
}

// A key that is set again in its destructor gets another round, after all other keys have had theirs.
void Gate::enter_for_exit() {
  static thread_local int rounds = 0;
  static pthread_key_t key;
  static const bool has_key = pthread_key_create(&key, [](void* gate) {
                                if (++rounds < PTHREAD_DESTRUCTOR_ITERATIONS && pthread_setspecific(key, gate) == 0)
                                  return;
                                --static_cast<Gate*>(gate)->inside_;
                              }) == 0;
  if (!has_key || pthread_setspecific(key, this) != 0) return;
  ++inside_;
  if (closed_) wait();
}

void Gate::close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
}

int64_t Gate::open() {
  const std::scoped_lock lock(mutex_);
  closed_ = false;
  opened_.notify_all();
  const int64_t since = std::exchange(waiting_since_, 0);
  return since != 0 ? now() - since : 0;
}

}  // namespace gpuwhy::trace
