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

// The driver's number for the runtime API, and where such a callback's data has its CUpti_ApiCallbackSite. Programs
// link the runtime statically, so neither can change.
constexpr uint32_t kRuntimeDomain = 7;
constexpr size_t kSiteOffset = 84;

bool is_exit(const void* data) { return static_cast<const uint32_t*>(data)[kSiteOffset / sizeof(uint32_t)] != 0; }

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
  if (domain == kRuntimeDomain ? gate.admits_runtime_call(is_exit(data), closed) : !closed || closed_here_)
    gate.original_.load()(user, domain, id, data);
}

bool CallbackGate::admits_runtime_call(bool exits, bool closed) const {
  constexpr uint32_t kDropped = 1;
  static thread_local uint32_t entered_in = 0;
  const uint32_t epoch = epoch_;
  if (!exits) entered_in = closed ? kDropped : epoch;
  return !closed && entered_in == epoch && epoch % 2 == 0;
}

bool CallbackGate::close(int64_t patience) {
  for (const int64_t deadline = now() + patience; now() < deadline; usleep(kPollMicroseconds)) {
    if (uint32_t nobody = 0; state_.compare_exchange_strong(nobody, kClosed)) return closed_here_ = true;
  }
  return false;
}

void CallbackGate::open() {
  closed_here_ = false;
  epoch_ += 2;
  state_ &= ~kClosed;
}

}  // namespace gpuwhy::trace
