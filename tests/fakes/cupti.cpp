// A fake libcupti.so.13, fed by the fake driver. Like the real one, it starts at its first use and has a thread until
// it is finalized, allows one subscriber, withholds a buffer until its last record is complete, asks for buffers under
// a lock of its own, loses at the end what was not flushed, and hangs when a forked child flushes.
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <set>
#include <span>
#include <thread>
#include <utility>

#include "call.hpp"

namespace {

struct Buffer {
  uint8_t* data = nullptr;
  size_t size = 0;
  size_t filled = 0;
  std::deque<std::pair<CUpti_ActivityKind, uint64_t>> records;  ///< Each with the time at which it is complete.
  size_t completed = 0;
};

/// All that finalizing wipes.
struct Setup {
  CUpti_BuffersCallbackRequestFunc request = nullptr;
  CUpti_BuffersCallbackCompleteFunc complete = nullptr;
  CUpti_TimestampCallbackFunc clock = nullptr;
  std::set<CUpti_ActivityKind> kinds;
  CUpti_CallbackFunc callback = nullptr;
  uintptr_t subscriber = 0;
  std::set<std::pair<CUpti_CallbackDomain, CUpti_CallbackId>> callbacks;
  uint8_t thread_buffers = 1;
  bool saw_managed = false;
  std::deque<Buffer> buffers;
};

struct State : Setup {
  std::mutex mutex;
  std::mutex running_mutex;
  bool running = false;
  std::thread worker;
  sem_t finalized{};
  int starts = 0;
  std::atomic<int> hazards = 0;
  std::atomic<int> in_callbacks = 0;
  std::atomic<bool> finalizing = false;
  useconds_t stall = static_cast<useconds_t>(fake::setting("cupti_stall_us", 0));
  std::set<CUpti_ActivityUnifiedMemoryCounterKind> counters;
  uintptr_t subscribers = 0;
  int64_t untimed_kernels = fake::setting("untimed_kernels", 0);
  int64_t dropped = 0;
  int64_t to_drop = fake::setting("dropped_records", 0);
  uint64_t clock_behind = static_cast<uint64_t>(fake::setting("gpu_clock_behind_ms", 0)) * 1'000'000;
  bool first_of_13 = fake::setting("cupti_version", 0) == 130000;
  pid_t owner = getpid();
};

State& state() {
  static auto* const instance = new State;
  return *instance;
}

thread_local bool in_callback = false;

/// Every record takes this much of a buffer.
constexpr size_t kStride = 256;

/// A record has no kind until it is complete, or a forced flush gives up on it.
void complete_records(Buffer& buffer, bool forced) {
  for (; buffer.completed < buffer.records.size(); ++buffer.completed) {
    const auto [kind, complete] = buffer.records[buffer.completed];
    const bool finished = complete <= fake::now();
    if (!finished && !forced) return;
    auto* kernel = reinterpret_cast<CUpti_ActivityKernel10*>(buffer.data + (buffer.completed * kStride));
    kernel->kind = kind;
    if (kind != CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) continue;
    kernel->start -= state().clock_behind;
    kernel->end = finished ? kernel->end - state().clock_behind : 0;
    if (state().untimed_kernels-- > 0) kernel->start = kernel->end = 0;
  }
}

void deliver(bool forced, size_t keep) {
  auto& buffers = state().buffers;
  for (size_t i = 0; i + keep < buffers.size();) {
    complete_records(buffers[i], forced);
    if (buffers[i].completed < buffers[i].records.size()) {
      ++i;
      continue;
    }
    state().complete(nullptr, 0, buffers[i].data, buffers[i].size, buffers[i].filled);
    buffers.erase(buffers.begin() + static_cast<ptrdiff_t>(i));
  }
}

void on_record(const CUpti_Activity* record, size_t size, uint64_t complete) {
  const std::scoped_lock lock(state().mutex);
  if (!state().kinds.contains(record->kind) || state().request == nullptr) return;
  if (record->kind == CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER) {
    const auto counter = reinterpret_cast<const CUpti_ActivityUnifiedMemoryCounter3*>(record)->counterKind;
    if (!state().saw_managed || !state().counters.contains(counter)) return;
  }
  if (complete != 0) state().dropped += std::exchange(state().to_drop, 0);
  auto& buffers = state().buffers;
  if (buffers.empty() || buffers.back().filled + kStride > buffers.back().size) {
    Buffer& fresh = buffers.emplace_back();
    size_t most_records = 0;
    state().request(&fresh.data, &fresh.size, &most_records);
    std::memset(fresh.data, 0, fresh.size);
    deliver(false, 1);
  }
  Buffer& buffer = buffers.back();
  std::memcpy(buffer.data + buffer.filled + sizeof record->kind,
              reinterpret_cast<const char*>(record) + sizeof record->kind, size - sizeof record->kind);
  buffer.filled += kStride;
  buffer.records.emplace_back(record->kind, complete);
}

// With the setting `cupti_stall_us`, a thread loses its CPU for that long as a call of the runtime API begins.
void on_call(const void*, uint32_t drivers_domain, CUpti_CallbackId id, const fake::CallReport* report) {
  static thread_local int entered_after = 0;
  if (in_callback) return;
  const bool runtime = drivers_domain == fake::kRuntimeDomain;
  const bool enters = report->site == CUPTI_API_ENTER;
  const CUpti_CallbackDomain domain = runtime ? CUPTI_CB_DOMAIN_RUNTIME_API : CUPTI_CB_DOMAIN_DRIVER_API;
  if (runtime && enters) entered_after = state().starts;
  state().hazards += runtime && entered_after != state().starts ? 1 : 0;  // The real one miscounts such an exit.
  in_callback = true;
  ++state().in_callbacks;
  state().hazards += state().finalizing ? 1 : 0;
  if (state().stall != 0 && runtime && enters) usleep(state().stall);
  std::unique_lock lock(state().mutex);
  const CUpti_CallbackFunc callback = state().callbacks.contains({domain, id}) ? state().callback : nullptr;
  lock.unlock();
  if (callback != nullptr) callback(nullptr, domain, id, &report->data);
  --state().in_callbacks;
  in_callback = false;
}

void note_managed_allocation() {
  const std::scoped_lock lock(state().mutex);
  state().saw_managed = true;
}

bool records(CUpti_ActivityKind kind) {
  const std::scoped_lock lock(state().mutex);
  return state().kinds.contains(kind);
}

constexpr fake::Tool kTool{on_record, on_call, records, note_managed_allocation};

/// Runs `change` under the lock, having started CUPTI if need be.
template <class Change>
CUptiResult with_cupti(const Change& change) {
  {
    const std::scoped_lock lock(state().running_mutex);
    if (!state().running) {
      if (in_callback) std::abort();  // It would return into the state that was finalized.
      if (fake::setting("cupti_taken", 0) != 0 || !fake::set_tool(&kTool))
        return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
      sigset_t all;
      sigset_t before;
      sigfillset(&all);
      pthread_sigmask(SIG_SETMASK, &all, &before);
      sem_init(&state().finalized, 0, 0);
      state().worker = std::thread([] { sem_wait(&state().finalized); });
      pthread_sigmask(SIG_SETMASK, &before, nullptr);
      state().running = true;
      ++state().starts;
    }
  }
  const std::scoped_lock lock(state().mutex);
  if constexpr (std::is_void_v<decltype(change())>) {
    change();
    return CUPTI_SUCCESS;
  } else {
    return change();
  }
}

template <class Change>
CUptiResult as_subscriber(CUpti_SubscriberHandle handle, const Change& change) {
  return with_cupti([&] {
    if (handle == nullptr || reinterpret_cast<uintptr_t>(handle) != state().subscriber)
      return CUPTI_ERROR_INVALID_PARAMETER;
    change();
    return CUPTI_SUCCESS;
  });
}

}  // namespace

extern "C" int fake_cupti_is_running() { return state().running ? 1 : 0; }
extern "C" int fake_cupti_counters() { return static_cast<int>(state().counters.size()); }
extern "C" int fake_cupti_starts() { return state().starts; }
extern "C" int fake_cupti_records_kernels() { return records(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) ? 1 : 0; }

/// How often something was done that can crash or stall the real one.
extern "C" int fake_cupti_hazards() { return state().hazards; }

extern "C" CUptiResult cuptiGetVersion(uint32_t* version) {
  *version = static_cast<uint32_t>(fake::setting("cupti_version", 130001));
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetResultString(CUptiResult result, const char** text) {
  *text = result == CUPTI_ERROR_INVALID_DEVICE ? "CUPTI_ERROR_INVALID_DEVICE" : "CUPTI_ERROR_UNKNOWN";
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetTimestamp(uint64_t* time) {
  return with_cupti([&] { *time = state().clock != nullptr ? state().clock() : fake::now(); });
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc clock) {
  return with_cupti([&] { state().clock = clock; });
}

// The real one frees what callbacks use. It waits for none, and they go on coming for a while.
CUptiResult cuptiFinalize() {
  const std::scoped_lock running(state().running_mutex);
  if (!state().running) return CUPTI_SUCCESS;
  state().finalizing = true;
  state().hazards += state().in_callbacks > (in_callback ? 1 : 0) ? 1 : 0;
  usleep(state().stall);
  fake::set_tool(nullptr);
  sem_post(&state().finalized);
  state().worker.join();
  state().running = false;
  const std::scoped_lock lock(state().mutex);
  static_cast<Setup&>(state()) = {};
  ++state().dropped;
  state().finalizing = false;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* handle, CUpti_CallbackFunc callback, void*) {
  return with_cupti([&] {
    if (state().subscriber != 0) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    state().callback = callback;
    state().subscriber = ++state().subscribers;
    *handle = reinterpret_cast<CUpti_SubscriberHandle>(state().subscriber);  // NOLINT(performance-no-int-to-ptr)
    return CUPTI_SUCCESS;
  });
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle) {
  return as_subscriber(handle, [] {
    state().subscriber = 0;
    state().callbacks.clear();
  });
}

CUptiResult cuptiEnableCallback(uint32_t on, CUpti_SubscriberHandle handle, CUpti_CallbackDomain domain,
                                CUpti_CallbackId id) {
  return as_subscriber(handle, [&] {
    state().callbacks.erase({domain, id});
    if (on != 0) state().callbacks.emplace(domain, id);
  });
}

CUptiResult cuptiEnableAllDomains(uint32_t on, CUpti_SubscriberHandle handle) {
  return on != 0 ? CUPTI_ERROR_NOT_SUPPORTED : as_subscriber(handle, [] { state().callbacks.clear(); });
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char** name) {
#define DRIVER(call) {{CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_##call}, #call}
#define RUNTIME(call)                                                     \
  {                                                                       \
    {CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_RUNTIME_TRACE_CBID_##call}, #call \
  }
  static const auto& names =
      *new std::map<std::pair<CUpti_CallbackDomain, uint32_t>, const char*>{DRIVER(cuLaunchKernel),
                                                                            DRIVER(cuGraphLaunch),
                                                                            DRIVER(cuModuleLoadData),
                                                                            DRIVER(cuMemAlloc_v2),
                                                                            DRIVER(cuMemFree_v2),
                                                                            DRIVER(cuMemAllocHost_v2),
                                                                            DRIVER(cuMemcpyHtoD_v2),
                                                                            DRIVER(cuMemcpyDtoH_v2),
                                                                            DRIVER(cuMemcpyHtoDAsync_v2),
                                                                            DRIVER(cuMemcpyDtoHAsync_v2),
                                                                            DRIVER(cuMemsetD8Async),
                                                                            DRIVER(cuStreamSynchronize),
                                                                            DRIVER(cuCtxSynchronize),
                                                                            DRIVER(cuEventRecord),
                                                                            DRIVER(cuEventSynchronize),
                                                                            DRIVER(cuStreamWaitEvent),
                                                                            DRIVER(cuProfilerStart),
                                                                            DRIVER(cuProfilerStop),
                                                                            DRIVER(cuMemcpyPeerAsync),
                                                                            RUNTIME(cudaLaunchKernel_v7000),
                                                                            RUNTIME(cudaGraphLaunch_v10000),
                                                                            RUNTIME(cudaMalloc_v3020),
                                                                            RUNTIME(cudaFree_v3020),
                                                                            RUNTIME(cudaDeviceSynchronize_v3020),
                                                                            RUNTIME(cudaStreamSynchronize_v3020),
                                                                            RUNTIME(cudaEventRecord_v3020),
                                                                            RUNTIME(cudaStreamWaitEvent_v3020)};
  const auto found = names.find({domain, id});
  if (found == names.end()) return CUPTI_ERROR_INVALID_PARAMETER;
  *name = found->second;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetStreamIdEx(CUcontext, CUstream stream, uint8_t, uint32_t* id) {
  *id = fake::stream_id(stream);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiSetThreadIdType(CUpti_ActivityThreadIdType) {
  return with_cupti([] {});
}

CUptiResult cuptiActivityGetAttribute(CUpti_ActivityAttribute, size_t*, void* value) {
  return with_cupti([&] { *static_cast<uint8_t*>(value) = state().thread_buffers; });
}

CUptiResult cuptiActivitySetAttribute(CUpti_ActivityAttribute, size_t*, void* value) {
  return with_cupti([&] { state().thread_buffers = *static_cast<uint8_t*>(value); });
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
  return with_cupti([&] {
    state().request = request;
    state().complete = complete;
  });
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  const auto failure = static_cast<CUptiResult>(fake::setting("cupti_enable", CUPTI_SUCCESS));
  return failure != CUPTI_SUCCESS ? failure : with_cupti([&] { state().kinds.insert(kind); });
}

// As in the real one, the configuration outlives finalizing.
CUptiResult cuptiActivityConfigureUnifiedMemoryCounter(CUpti_ActivityUnifiedMemoryCounterConfig* configs,
                                                       uint32_t count) {
  if (fake::setting("unified_counters", 1) == 0) return CUPTI_ERROR_UM_PROFILING_NOT_SUPPORTED;
  return with_cupti([&] {
    for (const auto& config : std::span(configs, count)) {
      const CUpti_ActivityUnifiedMemoryCounterKind kind = config.kind;
      state().counters.erase(kind);
      if (config.enable != 0) state().counters.insert(kind);
    }
  });
}

CUptiResult cuptiActivityEnableAndDump(CUpti_ActivityKind kind) {
  const CUptiResult result = cuptiActivityEnable(kind);
  fake::dump(kind);
  return result;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
  return with_cupti([&] {
    state().hazards += state().first_of_13 && kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL ? 1 : 0;
    const bool was_on = state().kinds.erase(kind) > 0;
    state().hazards += was_on && kind == CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER && !state().saw_managed ? 1 : 0;
  });
}

CUptiResult cuptiActivityFlushAll(uint32_t flags) {
  while (getpid() != state().owner) pause();
  return with_cupti([&] {
    const bool forced = (flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED) != 0;
    deliver(forced, 0);
    const auto& kinds = state().kinds;
    state().hazards += !kinds.empty() && (state().thread_buffers != 0 || (state().first_of_13 && !forced)) ? 1 : 0;
    if (kinds.contains(CUPTI_ACTIVITY_KIND_GRAPH_TRACE) && kinds.contains(CUPTI_ACTIVITY_KIND_MEMCPY))
      fake::spoil_graphs();
  });
}

extern "C" CUptiResult cuptiActivityGetEnabledKinds(CUpti_SubscriberHandle, CUpti_ActivityKind*, uint32_t*,
                                                    uint32_t* count) {
  return with_cupti([&] { *count = static_cast<uint32_t>(state().kinds.size()); });
}

CUptiResult cuptiActivityGetNextRecord(uint8_t* buffer, size_t size, CUpti_Activity** record) {
  uint8_t* next = *record == nullptr ? buffer : reinterpret_cast<uint8_t*>(*record) + kStride;
  if (next >= buffer + size) return CUPTI_ERROR_MAX_LIMIT_REACHED;
  if (reinterpret_cast<CUpti_Activity*>(next)->kind == CUPTI_ACTIVITY_KIND_INVALID) return CUPTI_ERROR_INVALID_KIND;
  *record = reinterpret_cast<CUpti_Activity*>(next);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext, uint32_t, size_t* dropped) {
  const std::scoped_lock lock(state().mutex);
  if (state().dropped < 0) return CUPTI_ERROR_NOT_COMPATIBLE;
  *dropped = static_cast<size_t>(state().dropped);
  state().dropped = 0;
  return CUPTI_SUCCESS;
}
