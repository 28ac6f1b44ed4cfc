#include "trace/memory/pools.hpp"

#include <cstdlib>
#include <utility>

#include "trace/driver.hpp"
#include "trace/errands.hpp"
#include "trace/hash.hpp"
#include "trace/memory/tensors.hpp"
#include "trace/outbox.hpp"

namespace gpuwhy::trace {
namespace {

/// Polls take at most this share of the main thread's time, as one part in so many.
constexpr int64_t kPollingOneIn = 1000;

}  // namespace

void Pools::reset() {
  has_pools_ = has_news_ = false;
  next_poll_ = 0;
  forgets_ = true;
}

void Pools::advance() {
  if ((!has_pools_ && !has_news_) || now() < next_poll_ || is_pending_.exchange(true)) return;
  is_pending_ = the<Errands>().run_soon([] {
    the<Pools>().is_pending_ = false;
    the<Pools>().poll();
  });
}

void Pools::poll() {
  const PythonApi* python = outbox().is_open() ? the<Errands>().python() : nullptr;
  if (python == nullptr) return;
  const PythonApi::Gil gil(*python);
  const int64_t start = now();
  has_news_ = false;
  if (forgets_.exchange(false)) posted_.clear();
  poll_jax(*python);
  // Both would make a context on this thread's device if it had none.
  if (CUdevice device = 0; ask(&Driver::current_device, &device)) {
    poll_cupy(*python, static_cast<uint32_t>(device));
    poll_torch(*python, static_cast<uint32_t>(device));
  }
  next_poll_ = now() + std::max(wire::kTensorSamplePeriod, (now() - start) * kPollingOneIn);
}

void Pools::post(std::string_view framework, wire::TensorSample sample) {
  uint64_t hash = 0;
  for (const int64_t value : {sample.live, sample.peak, sample.reserved, sample.limit})
    hash = mix(hash, static_cast<uint64_t>(value));
  const bool is_unused = std::max({sample.live, sample.peak, sample.reserved}) <= 0;
  if (is_unused || std::exchange(posted_[{framework, sample.device}], hash) == hash) return;
  sample.time = now();
  announce_device(sample.device);
  outbox().post(sample, framework);
}

// A device that is no GPU has no statistics.
void Pools::poll_jax(const PythonApi& python) {
  python.for_each_jax_backend([&](void* backend) {
    python.for_each(python.call_method(backend, "local_devices", nullptr), [&](void* device) {
      const PythonApi::Owned statistics(python, python.call_method(device, "memory_stats", nullptr));
      const PythonApi::Owned ordinal(python, statistics ? python.attribute(device, "local_hardware_id") : nullptr);
      const auto figure = [&](const char* name) { return python.integer(python.item(statistics.get(), name)); };
      if (python.integer(ordinal.get()) < 0 || figure("bytes_in_use") < 0) return;
      post("jax", {.live = figure("bytes_in_use"),
                   .peak = figure("peak_bytes_in_use"),
                   .reserved = figure("pool_bytes"),
                   .limit = figure("bytes_limit"),
                   .device = static_cast<uint32_t>(python.integer(ordinal.get()))});
    });
  });
}

// With a limit in percent, the first question to an unused pool would make a context on every GPU.
void Pools::poll_cupy(const PythonApi& python, uint32_t device) {
  const char* setting = std::getenv("CUPY_GPU_MEMORY_LIMIT");
  void* pool = python.global("cupy", "_default_memory_pool");
  if (pool == nullptr || (setting != nullptr && std::string_view(setting).ends_with('%'))) return;
  const auto figure = [&](const char* name) {
    return python.integer(PythonApi::Owned(python, python.call_method(pool, name, nullptr)).get());
  };
  const int64_t limit = figure("get_limit");
  post("cupy", {.live = figure("used_bytes"),
                .reserved = figure("total_bytes"),
                .limit = limit > 0 ? limit : -1,
                .device = device});
}

void Pools::poll_torch(const PythonApi& python, uint32_t device) {
  void* function = the<Tensors>().is_in_use(device) ? python.global("torch._C", "_cuda_getMemoryFraction") : nullptr;
  if (function == nullptr) return;
  const PythonApi::Owned fraction(python, python.call(function, "I", device));
  if (fraction) the<Tensors>().measure_room(device, python.as_double(fraction.get()));
}

}  // namespace gpuwhy::trace
