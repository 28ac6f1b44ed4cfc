#include "trace/cupti.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>

#include "trace/buffers.hpp"
#include "trace/driver.hpp"
#include "trace/locate.hpp"
#include "trace/system.hpp"

namespace gpuwhy::trace {
namespace {

// Graphs are never traced whole. Together with records of copies and memsets, a flush then makes a graph's launch fail.
constexpr CUpti_ActivityKind kOperationKinds[] = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY,
                                                  CUPTI_ACTIVITY_KIND_MEMCPY2, CUPTI_ACTIVITY_KIND_MEMSET,
                                                  CUPTI_ACTIVITY_KIND_OVERHEAD};

constexpr CUpti_ActivityKind kStandingKinds[] = {CUPTI_ACTIVITY_KIND_CONTEXT, CUPTI_ACTIVITY_KIND_STREAM};

/// A CUPTI that is older than the GPU can crash the program, as 11.7 does on Hopper. These are the versions of
/// CUDA 11.8, which knows every GPU before Blackwell, and of 12.8.
constexpr uint32_t oldest_version_for(int compute_major) { return compute_major < 10 ? 18 : 26; }

/// CUPTI 13 dropped the GPUs before Turing. `oldest_gpu` is ten times a compute capability.
constexpr bool needs_cuda_12(int oldest_gpu) { return oldest_gpu != 0 && oldest_gpu < 75; }

/// Rubin, which is compute capability 10.7, needs 13.4.
constexpr bool is_too_old(uint32_t version, int oldest_gpu) {
  return version < oldest_version_for(oldest_gpu / 10) || (oldest_gpu == 107 && version < 130400);
}

/// The last version that was seen to start its thread in the first call of the activity API.
constexpr uint32_t kLastKnownVersion = 130599;

template <class Function>
bool bind(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  return function != nullptr;
}

std::string not_found(int major) {
  if (const char* chosen = std::getenv("GPUWHY_CUPTI"); chosen != nullptr && *chosen != '\0') {
    return std::string("GPUWHY_CUPTI=") + chosen + " is not the absolute path of a usable libcupti or of its folder.";
  }
  if (major < 12) return "The driver is for CUDA " + std::to_string(major) + "; tracing needs 12 or later.";
  return std::string("libcupti was not found. Install it with `pip install ") +
         (major == 12 ? "nvidia-cuda-cupti-cu12" : "nvidia-cuda-cupti") + "`, or set GPUWHY_CUPTI to its path.";
}

}  // namespace

void* Cupti::load(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  was_loaded_ = library != nullptr;
  if (!was_loaded_) library = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr) return nullptr;
  bind(library, "cuptiActivityEnableAndDump", api_.enable_and_dump);
  bind(library, "cuptiActivityGetEnabledKinds", api_.enabled_kinds);
  path_ = path;
  const bool usable =
      bind(library, "cuptiGetVersion", api_.get_version) && bind(library, "cuptiGetResultString", api_.result_string) &&
      bind(library, "cuptiGetTimestamp", api_.timestamp) && bind(library, "cuptiSubscribe", api_.subscribe) &&
      bind(library, "cuptiUnsubscribe", api_.unsubscribe) && bind(library, "cuptiFinalize", api_.finalize) &&
      bind(library, "cuptiEnableCallback", api_.enable_callback) &&
      bind(library, "cuptiEnableAllDomains", api_.enable_all_callbacks) &&
      bind(library, "cuptiGetCallbackName", api_.callback_name) &&
      bind(library, "cuptiGetStreamIdEx", api_.stream_id) &&
      bind(library, "cuptiSetThreadIdType", api_.set_thread_id_type) &&
      bind(library, "cuptiActivityGetAttribute", api_.get_attribute) &&
      bind(library, "cuptiActivitySetAttribute", api_.set_attribute) &&
      bind(library, "cuptiActivityRegisterCallbacks", api_.register_callbacks) &&
      bind(library, "cuptiActivityEnable", api_.enable) && bind(library, "cuptiActivityDisable", api_.disable) &&
      bind(library, "cuptiActivityConfigureUnifiedMemoryCounter", api_.configure_counters) &&
      bind(library, "cuptiActivityFlushAll", api_.flush_all) &&
      bind(library, "cuptiActivityGetNextRecord", api_.next_record) &&
      bind(library, "cuptiActivityGetNumDroppedRecords", api_.dropped_records) &&
      api_.get_version(&version_) == CUPTI_SUCCESS;
  return usable ? library : nullptr;
}

std::string Cupti::open(int oldest_gpu) {
  oldest_gpu_ = oldest_gpu;
  // Some releases of CUPTI crash in any call where there is no driver.
  const int driver_major = driver_version() / 1000;
  if (driver_major == 0) return "The program has loaded no CUDA driver.";
  const int major = needs_cuda_12(oldest_gpu) ? std::min(driver_major, 12) : driver_major;
  for (const std::string& path : cupti_candidates(driver_major, major)) {
    void* library = load(path);
    if (library == nullptr) continue;
    if (is_too_old(version_, oldest_gpu))
      return path_ + " (version " + std::to_string(version_) + ") is too old, and could crash the program.";
    library_ = library;
    return {};
  }
  return not_found(major);
}

std::string Cupti::explain(CUptiResult result) const {
  const char* text = nullptr;
  api_.result_string(result, &text);
  const std::string failure = path_ + " (version " + std::to_string(version_) +
                              ") could not start: " + (text != nullptr ? text : "error " + std::to_string(result));
  const bool is_jetson = access("/etc/nv_tegra_release", F_OK) == 0 && geteuid() != 0;
  if (result == CUPTI_ERROR_INSUFFICIENT_PRIVILEGES || is_jetson)
    return failure + ". This system lets only root trace, as Jetson does.";
  if (version_ >= 130000 && needs_cuda_12(oldest_gpu_))
    return failure + ". GPUs before Turing need the copy from CUDA 12: `pip install nvidia-cuda-cupti-cu12`.";
  return failure + ". It may be too old for this GPU or too new for this driver; GPUWHY_CUPTI chooses another.";
}

// Before 13.2 nothing tells of a client that does not subscribe: a flush succeeds with no callbacks too, whatever the
// header says. But where that flush does not have to start CUPTI's thread, someone was here first.
bool Cupti::has_earlier_client() const {
  if (!was_loaded_) return false;
  if (version_ > kLastKnownVersion) {
    uint32_t kinds = 0;
    return api_.enabled_kinds != nullptr && api_.enabled_kinds(nullptr, nullptr, nullptr, &kinds) == CUPTI_SUCCESS &&
           kinds > 0;
  }
  const auto before = list_threads();
  flush(false);
  return !before.empty() && std::ranges::includes(before, list_threads());
}

// With a buffer for each thread, which is the default from CUDA 13, a flush can crash a thread that is recording.
CUptiResult Cupti::share_buffers() const {
  uint8_t value = 0;
  size_t size = sizeof value;
  if (api_.get_attribute(CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER, &size, &value) != CUPTI_SUCCESS || value == 0)
    return CUPTI_SUCCESS;
  value = 0;
  return api_.set_attribute(CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER, &size, &value);
}

void Cupti::describe_contexts() const {
  for (const CUpti_ActivityKind kind : kStandingKinds) {
    if (api_.enable_and_dump == nullptr || api_.enable_and_dump(kind) != CUPTI_SUCCESS) api_.enable(kind);
  }
}

CUptiResult Cupti::attach(CUpti_CallbackFunc callback, bool with_allocations) {
  with_allocations_ = with_allocations;
  CUptiResult result = api_.subscribe(&subscriber_, callback, nullptr);
  if (result != CUPTI_SUCCESS) return result;
  api_.set_thread_id_type(CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM);
  result = share_buffers();
  if (result == CUPTI_SUCCESS) result = api_.register_callbacks(Buffers::on_request, Buffers::on_complete);
  if (result == CUPTI_SUCCESS) describe_contexts();
  if (result == CUPTI_SUCCESS && with_allocations) result = api_.enable(CUPTI_ACTIVITY_KIND_MEMORY2);
  if (result == CUPTI_SUCCESS) result = switch_records(true);
  if (result != CUPTI_SUCCESS) release();
  return result;
}

void Cupti::enable_callback(CUpti_CallbackDomain domain, uint32_t id) const {
  api_.enable_callback(1, subscriber_, domain, id);
}

void Cupti::disable_callbacks() const { api_.enable_all_callbacks(0, subscriber_); }

CUptiResult Cupti::switch_records(bool on) const {
  for (const CUpti_ActivityKind kind : kOperationKinds) {
    const CUptiResult result = on ? api_.enable(kind) : api_.disable(kind);
    if (on && result != CUPTI_SUCCESS && kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) return result;
  }
  return CUPTI_SUCCESS;
}

void Cupti::enable_kernel_records() const { api_.enable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL); }

// Page faults are left out: with those of the GPU on, CUPTI 13.0 leaks memory in each window. The configuration
// outlives finalizing, so it is taken back for the sake of other clients.
CUptiResult Cupti::switch_migrations(bool on) const {
  const auto counter = [&](CUpti_ActivityUnifiedMemoryCounterKind kind) {
    return CUpti_ActivityUnifiedMemoryCounterConfig{CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_SCOPE_PROCESS_ALL_DEVICES,
                                                    kind, 0, on ? 1U : 0U};
  };
  std::array counters{counter(CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD),
                      counter(CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH),
                      counter(CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOD)};
  if (!on) api_.disable(CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER);
  const CUptiResult result = api_.configure_counters(counters.data(), counters.size());
  return on && result == CUPTI_SUCCESS ? api_.enable(CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER) : result;
}

void Cupti::finalize() {
  api_.finalize();
  subscriber_ = nullptr;
}

void Cupti::release() {
  if (can_switch_while_running()) switch_records(false);
  for (const CUpti_ActivityKind kind : kStandingKinds) api_.disable(kind);
  if (with_allocations_) api_.disable(CUPTI_ACTIVITY_KIND_MEMORY2);
  api_.set_thread_id_type(CUPTI_ACTIVITY_THREAD_ID_TYPE_DEFAULT);
  api_.unsubscribe(std::exchange(subscriber_, nullptr));
}

void Cupti::flush(bool forced) const { api_.flush_all(forced ? CUPTI_ACTIVITY_FLAG_FLUSH_FORCED : 0); }

void Cupti::observe_clock(ClockMap& clock) const {
  // Of a few tries, the quickest was not interrupted.
  struct Try {
    int64_t before, after;
    uint64_t time;
  };
  Try best{0, INT64_MAX, 0};
  for (int i = 0; i < 3; ++i) {
    Try attempt{.before = now()};
    if (api_.timestamp(&attempt.time) != CUPTI_SUCCESS) return;
    attempt.after = now();
    if (attempt.after - attempt.before < best.after - best.before) best = attempt;
  }
  clock.observe(best.before, best.time, best.after);
}

bool Cupti::next_record(uint8_t* buffer, size_t size, CUpti_Activity** record) const {
  return api_.next_record(buffer, size, record) == CUPTI_SUCCESS;
}

int64_t Cupti::take_dropped() const {
  size_t dropped = 0;
  return api_.dropped_records(nullptr, 0, &dropped) == CUPTI_SUCCESS ? static_cast<int64_t>(dropped) : -1;
}

const char* Cupti::call_name(CUpti_CallbackDomain domain, uint32_t id) const {
  const char* name = nullptr;
  return api_.callback_name(domain, id, &name) == CUPTI_SUCCESS ? name : nullptr;
}

std::optional<uint32_t> Cupti::stream_id(CUcontext context, CUstream stream, bool per_thread) const {
  const OwnCalls own;
  uint32_t id = 0;
  return api_.stream_id(context, stream, per_thread ? 1 : 0, &id) == CUPTI_SUCCESS ? std::optional(id) : std::nullopt;
}

}  // namespace gpuwhy::trace
