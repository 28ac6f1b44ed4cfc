#include "trace/memory/tensors.hpp"

#include <dlfcn.h>

#include <tuple>

#include "trace/call_sites.hpp"
#include "trace/driver.hpp"
#include "trace/library.hpp"
#include "trace/memory/errors.hpp"
#include "trace/memory/pools.hpp"
#include "trace/operators/operators.hpp"
#include "trace/outbox.hpp"
#include "trace/queues.hpp"

namespace gpuwhy::trace {
namespace {

constexpr const char* kUsageSymbol = "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE";
constexpr const char* kFailureSymbol = "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE";
constexpr auto kRelaxed = std::memory_order_relaxed;

/// Set before the first hook. A c10::Device is its type and its index, a byte each.
struct {
  std::atomic<Tensors*> listener{nullptr};  ///< During a recording.
  void (*report_usage)(void*, int64_t, size_t, size_t, uintptr_t) = nullptr;
  void (*report_failure)(int64_t, size_t, size_t, uintptr_t) = nullptr;
  int (*graph_task)() = nullptr;
  bool (*grad_mode)() = nullptr;
} c10;

uint32_t index_of(uintptr_t device) { return static_cast<uint8_t>(device >> 8U); }
bool is_in_backward() { return c10.graph_task() >= 0; }

bool bind_c10(void* library) {
  const auto bind = [&]<class Function>(Function*& function, const char* symbol) {
    if (function == nullptr) function = reinterpret_cast<Function*>(dlsym(library, symbol));
    return function != nullptr;
  };
  return library != nullptr && bind(c10.report_usage, kUsageSymbol) && bind(c10.report_failure, kFailureSymbol) &&
         bind(c10.graph_task, Torch::kGraphTaskSymbol) && bind(c10.grad_mode, Torch::kGradModeSymbol);
}

void raise_to(std::atomic<int64_t>& most, int64_t value) {
  if (value > most.load(kRelaxed)) most.store(value, kRelaxed);
}

struct DeviceMemory {
  size_t free = 0;
  size_t total = 0;
};

std::optional<DeviceMemory> memory_here() {
  DeviceMemory memory;
  const bool known = !the<Queues>().is_capturing() && ask(&Driver::memory_info, &memory.free, &memory.total);
  return known ? std::optional(memory) : std::nullopt;
}

}  // namespace

wire::MemoryFailure failure_here(wire::FailureSource source) {
  wire::MemoryFailure failure{.time = now(), .source = source};
  if (CUdevice device = 0; ask(&Driver::current_device, &device)) {
    failure.device = announce_device(static_cast<uint32_t>(device));
    if (const auto memory = memory_here()) failure.free = static_cast<int64_t>(memory->free);
  }
  return failure;
}

void Tensors::install() {
  if (!operators_are_wanted()) return;
  c10.listener = &the<Tensors>();
  install_error_hooks();
  const auto allocator = Library::named("/libc10_cuda.so");
  const auto torch = allocator ? Library::named(Torch::kLibrary) : std::nullopt;
  if (!torch || !bind_c10(torch->pin()) || allocator->pin() == nullptr) return;
  allocator->replace_import(kFailureSymbol, reinterpret_cast<uintptr_t>(on_failure));
  allocator->replace_import(kUsageSymbol, reinterpret_cast<uintptr_t>(on_usage));
}

inline void Tensors::Gpu::set_live(int64_t bytes) {
  live.store(bytes, kRelaxed);
  raise_to(most, bytes);
  if (bytes < least.load(kRelaxed)) least.store(bytes, kRelaxed);
  has_changed.store(true, kRelaxed);
}

// PyTorch calls this twice for each operator, with cold caches. So the common case touches as few lines as it can.
inline bool Tensors::count_routine(uintptr_t address, int64_t bytes, int64_t live, int64_t reserved, uint32_t device) {
  Gpu& gpu = gpus_[device];
  if (reserved != gpu.reserved.load(kRelaxed)) return false;
  if (bytes < 0) {
    if (followed_near(address).load(kRelaxed) != 0) return false;
    gpu.attention.on_release();
  } else if (!gpu.attention.is_routine(static_cast<uint64_t>(bytes), static_cast<uint64_t>(live))) {
    return false;
  }
  gpu.set_live(live);
  return true;
}

void Tensors::on_usage(void* address, int64_t bytes, size_t live, size_t reserved, uintptr_t device) {
  if (Tensors* tensors = c10.listener.load(std::memory_order_acquire); tensors != nullptr && index_of(device) < kGpus) {
    const std::tuple call(reinterpret_cast<uintptr_t>(address), bytes, static_cast<int64_t>(live),
                          static_cast<int64_t>(reserved), index_of(device));
    std::apply([&](auto... all) { tensors->count_routine(all...) ? void() : tensors->count(all...); }, call);
  }
  c10.report_usage(address, bytes, live, reserved, device);
}

void Tensors::on_failure(int64_t bytes, size_t live, size_t reserved, uintptr_t device) {
  c10.report_failure(bytes, live, reserved, device);
  if (!outbox().is_open() || OwnCalls::active()) return;
  quietly([&] {
    wire::MemoryFailure failure = failure_here(wire::FailureSource::allocator);
    failure.requested = bytes;
    failure.live = static_cast<int64_t>(live);
    failure.reserved = static_cast<int64_t>(reserved);
    failure.device = announce_device(index_of(device));
    failure.site = the<CallSites>().here();
    outbox().post(failure, "pytorch");
    the<Tensors>().note_news();
  });
}

void Tensors::count(uintptr_t address, int64_t bytes, int64_t live, int64_t reserved, uint32_t device) {
  Gpu& gpu = gpus_[device];
  gpu.set_live(live);
  if (reserved != gpu.reserved.load(kRelaxed) && !OwnCalls::active()) quietly([&] { note_reserved(device, reserved); });
  if (bytes < 0) {
    gpu.attention.on_release();
    if (followed_near(address).load(kRelaxed) != 0 && !OwnCalls::active()) quietly([&] { release(address, device); });
    return;
  }
  const auto choice = gpu.attention.on_allocation(static_cast<uint64_t>(bytes), static_cast<uint64_t>(live));
  if (choice == Attention::Choice::skip || OwnCalls::active() || outbox().is_full()) return;
  quietly([&] {
    follow({.address = address,
            .bytes = static_cast<uint64_t>(bytes),
            .live = static_cast<uint64_t>(live),
            .device = device,
            .is_of_all = static_cast<uint8_t>(choice == Attention::Choice::every)});
  });
}

// The allocator has just called the driver, so one more call costs little.
void Tensors::note_reserved(uint32_t device, int64_t reserved) {
  Gpu& gpu = gpus_[device];
  gpu.reserved = reserved;
  raise_to(gpu.most_reserved, reserved);
  announce_device(device);
  {
    const std::scoped_lock lock(mutex_);
    if (reserved <= gpu.record_reserved) return;
    gpu.record_reserved = reserved;
  }
  the<Pools>().note_framework(false);
  if (CUdevice current = 0; ask(&Driver::current_device, &current) && std::cmp_equal(current, device))
    measure_room(device);
}

void Tensors::measure_room(uint32_t device, double fraction) {
  const auto memory = memory_here();
  if (!memory) return;
  Gpu& gpu = gpus_[device];
  gpu.room = gpu.reserved + static_cast<int64_t>(memory->free);
  if (fraction > 0) gpu.limit = fraction < 1 ? static_cast<int64_t>(fraction * static_cast<double>(memory->total)) : -1;
  gpu.has_changed = true;
}

void Tensors::follow(wire::TensorMade made) {
  made.time = now();
  made.in_backward = static_cast<uint8_t>(is_in_backward());
  made.records_gradients = static_cast<uint8_t>(c10.grad_mode());
  // Autograd's own stack tells nothing. The recorder has the line that began the pass.
  made.site = made.in_backward != 0 ? the<CallSites>().python_here() : the<CallSites>().here();
  the<Operators>().describe(made);
  const std::scoped_lock lock(mutex_);
  if (made.site > newest_site_) gpus_[made.device].attention.note_news();
  newest_site_ = std::max(newest_site_, made.site);
  if (followed_.insert_or_assign(made.address, false).second) ++followed_near(made.address);
  outbox().post(made);
}

void Tensors::release(uintptr_t address, uint32_t device) {
  const std::scoped_lock lock(mutex_);
  if (followed_.erase(address) == 0) return;
  --followed_near(address);
  outbox().post(wire::TensorFreed{now(), address, device, is_in_backward() ? 1U : 0U});
}

// A block that was not followed may be older than the recording, or no block of a GPU at all.
void Tensors::identify(wire::TensorRole role) {
  std::unique_lock lock(mutex_);
  if (!followed_.contains(role.address)) {
    lock.unlock();
    const auto device =
        c10.grad_mode != nullptr && !the<Queues>().is_capturing() ? device_holding(role.address) : std::nullopt;
    if (!device || !is_in_use(*device)) return;
    role.device = *device;
    lock.lock();
  }
  const auto [entry, added] = followed_.try_emplace(role.address);
  if (added) ++followed_near(role.address);
  if (!std::exchange(entry->second, true)) outbox().post(role);
}

void Tensors::note_news() {
  for (Gpu& gpu : gpus_) gpu.attention.note_news();
}

void Tensors::advance() {
  constexpr int64_t kBetweenInstalls = 1000 * kMillisecond;
  if (now() >= next_install_ && may_have_loaded_.exchange(false)) {
    next_install_ = now() + kBetweenInstalls;
    install();
  }
  if (now() < next_sample_) return;
  next_sample_ = now() + wire::kTensorSamplePeriod;
  for (Gpu& gpu : gpus_) gpu.attention.next_period();
  post_samples();
}

void Tensors::post_samples() {
  const std::scoped_lock lock(mutex_);
  for (uint32_t device = 0; device < gpus_.size(); ++device) {
    Gpu& gpu = gpus_[device];
    if (!gpu.has_changed.exchange(false)) continue;
    const int64_t live = gpu.live;
    const int64_t before = gpu.last_live >= 0 ? gpu.last_live : live;
    gpu.last_live = live;
    const int64_t most = std::max({gpu.most.exchange(0), before, live});
    gpu.peak = std::max(gpu.peak, most);
    outbox().post(wire::TensorSample{.time = now(),
                                     .live = live,
                                     .least = std::min({gpu.least.exchange(INT64_MAX), before, live}),
                                     .most = most,
                                     .peak = gpu.peak,
                                     .reserved = std::max(gpu.most_reserved.exchange(0), gpu.reserved.load()),
                                     .room = gpu.room,
                                     .limit = gpu.limit,
                                     .device = device},
                  "pytorch");
  }
}

void Tensors::reset() {
  c10.listener = nullptr;
  const std::scoped_lock lock(mutex_);
  for (Gpu& gpu : gpus_) {
    gpu.live = gpu.most = gpu.reserved = gpu.most_reserved = gpu.peak = gpu.record_reserved = 0;
    gpu.room = gpu.limit = gpu.last_live = -1;
    gpu.least = INT64_MAX;
    gpu.has_changed = false;
    gpu.attention.reset();
  }
  for (auto& count : followed_near_) count = 0;
  followed_ = {};
  newest_site_ = 0;
}

}  // namespace gpuwhy::trace
