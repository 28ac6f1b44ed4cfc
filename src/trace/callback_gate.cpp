#include "trace/callback_gate.hpp"

#include <unistd.h>

#include <memory>

#include "trace/clock.hpp"
#include "trace/dispatch_table.hpp"
#include "trace/driver.hpp"
#include "trace/system.hpp"

namespace gpuwhy::trace {
namespace {

/// A search reads all of the driver's static data, and another client can ask for one with each of its calls.
constexpr int kMostSearches = 16;

constexpr useconds_t kPollMicroseconds = 50;

}  // namespace

void CallbackGate::install(const void* in_cupti) {
  const auto own = reinterpret_cast<uintptr_t>(&on_callback);
  if (slot_ != nullptr ? is_installed() : searches_ == kMostSearches) return;
  const auto cupti = Library::holding(in_cupti);
  const auto driver = Library::holding(driver_function("cuInit"));
  if (!cupti || !driver) return;
  if (slot_ == nullptr) {
    ++searches_;
    slot_ = callback_slot(*driver, *cupti);
  }
  uintptr_t found = slot_ != nullptr ? std::atomic_ref(*slot_).load() : 0;
  if (!cupti->holds(found, PF_X)) return;
  original_ = pointer_to<Callback>(found);
  std::atomic_ref(*slot_).compare_exchange_strong(found, own);
}

bool CallbackGate::is_installed() const {
  if (slot_ == nullptr) return false;
  const uintptr_t callback = std::atomic_ref(*slot_).load();
  return callback == 0 || callback == reinterpret_cast<uintptr_t>(&on_callback);
}

void CallbackGate::on_callback(void* user, uint32_t domain, uint32_t id, const void* data) {
  auto& gate = the<CallbackGate>();
  const bool closed = (gate.state_.fetch_add(1) & kClosed) != 0;
  const std::unique_ptr<CallbackGate, decltype([](CallbackGate* entered) { --entered->state_; })> leave(&gate);
  if (!closed || closed_here_) gate.original_.load()(user, domain, id, data);
}

bool CallbackGate::close(int64_t patience) {
  for (const int64_t deadline = now() + patience; now() < deadline; usleep(kPollMicroseconds)) {
    if (uint32_t nobody = 0; state_.compare_exchange_strong(nobody, kClosed)) return closed_here_ = true;
  }
  return false;
}

void CallbackGate::open() {
  closed_here_ = false;
  state_ &= ~kClosed;
}

}  // namespace gpuwhy::trace
