// A fake libcupti.so.13, fed by the fake driver. Like the real one, it withholds a buffer until its last record is
// complete, calls back under a lock of its own, allows one subscriber, has a thread from its first use on, and hangs
// when a forked child flushes.
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <thread>
#include <vector>

#include "fake.hpp"

namespace {

struct Buffer {
  uint8_t* data = nullptr;
  size_t size = 0;
  size_t filled = 0;
  uint64_t complete = 0;
};

struct State {
  std::mutex mutex;
  CUpti_BuffersCallbackRequestFunc request = nullptr;
  CUpti_BuffersCallbackCompleteFunc complete = nullptr;
  std::set<CUpti_ActivityKind> kinds;
  std::set<CUpti_CallbackId> calls;
  std::optional<bool> context_has_calls;
  int query_hooks = 0;
  uint8_t thread_buffers = 1;
  int hazards = 0;
  int subscriptions = 0;
  std::deque<Buffer> buffers;
  bool subscribed = fake::setting("cupti_taken", 0) != 0;
  int64_t untimed_kernels = fake::setting("untimed_kernels", 0);
  int64_t dropped = fake::setting("dropped_records", 0);
  uint64_t clock_behind = static_cast<uint64_t>(fake::setting("gpu_clock_behind_ms", 0)) * 1'000'000;
  pid_t owner = getpid();
};

State& state() {
  static auto* const instance = new State;
  return *instance;
}

void start_worker() {
  static std::once_flag once;
  std::call_once(once, [] {
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    std::thread(pause).detach();
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  });
}

/// Every record takes this much of a buffer.
constexpr size_t kStride = 256;

void deliver(bool forced, size_t keep) {
  auto& buffers = state().buffers;
  while (buffers.size() > keep && (forced || buffers.front().complete <= fake::now())) {
    const Buffer buffer = buffers.front();
    buffers.pop_front();
    for (size_t at = 0; at < buffer.filled; at += kStride) {
      auto* kernel = reinterpret_cast<CUpti_ActivityKernel10*>(buffer.data + at);
      if (kernel->kind != CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) continue;
      if (kernel->end > fake::now()) kernel->end = 0;
      kernel->start -= state().clock_behind;
      kernel->end -= kernel->end != 0 ? state().clock_behind : 0;
      if (state().untimed_kernels-- > 0) kernel->start = kernel->end = 0;
    }
    state().complete(nullptr, 0, buffer.data, buffer.size, buffer.filled);
  }
}

void on_record(const CUpti_Activity* record, size_t size, uint64_t complete) {
  const std::scoped_lock lock(state().mutex);
  // Calls that are enabled one by one do not reach a context that already exists.
  if (record->kind == CUPTI_ACTIVITY_KIND_CONTEXT && !state().context_has_calls)
    state().context_has_calls = !state().calls.empty();
  const bool chosen_call = record->kind == CUPTI_ACTIVITY_KIND_DRIVER && state().context_has_calls.value_or(true) &&
                           state().calls.contains(reinterpret_cast<const CUpti_ActivityAPI*>(record)->cbid);
  if (!chosen_call && !state().kinds.contains(record->kind)) return;
  auto& buffers = state().buffers;
  if (buffers.empty() || buffers.back().filled + kStride > buffers.back().size) {
    Buffer& fresh = buffers.emplace_back();
    size_t most_records = 0;
    state().request(&fresh.data, &fresh.size, &most_records);
    std::memset(fresh.data, 0, fresh.size);
    deliver(false, 1);
  }
  Buffer& buffer = buffers.back();
  std::memcpy(buffer.data + buffer.filled, record, size);
  buffer.filled += kStride;
  buffer.complete = std::max(buffer.complete, complete);
}

template <class Set, class Key>
CUptiResult set(Set& all, Key key, bool on) {
  const std::scoped_lock lock(state().mutex);
  if (on) {
    all.insert(key);
  } else {
    all.erase(key);
  }
  return CUPTI_SUCCESS;
}

}  // namespace

/// How many kinds and calls are switched on, for tests of what a detached tracer leaves behind.
extern "C" size_t fake_cupti_enabled() { return state().kinds.size() + state().calls.size(); }

/// How often something was done that can crash the real one while other threads make calls.
extern "C" int fake_cupti_hazards() { return state().hazards; }

extern "C" int fake_cupti_subscriptions() { return state().subscriptions; }

/// Whether cuCtxGetCurrent pays for a hook. Some kinds hook every call, and disabling them does not undo all of that.
extern "C" int fake_cupti_hooks_queries() { return state().query_hooks > 0 ? 1 : 0; }

extern "C" CUptiResult cuptiGetVersion(uint32_t* version) {
  *version = static_cast<uint32_t>(fake::setting("cupti_version", 130001));
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetResultString(CUptiResult result, const char** text) {
  *text = result == CUPTI_ERROR_INVALID_DEVICE ? "CUPTI_ERROR_INVALID_DEVICE" : "CUPTI_ERROR_UNKNOWN";
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetTimestamp(uint64_t* time) {
  *time = fake::now();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle*, CUpti_CallbackFunc, void*) {
  const std::scoped_lock lock(state().mutex);
  if (state().subscribed) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  state().subscribed = true;
  ++state().subscriptions;
  state().hazards += state().kinds.empty() ? 0 : 1;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle) {
  const std::scoped_lock lock(state().mutex);
  state().subscribed = false;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char** name) {
#define NAMED(call)                       \
  {                                       \
    CUPTI_DRIVER_TRACE_CBID_##call, #call \
  }
  static const auto& names = *new std::map<uint32_t, const char*>{
      NAMED(cuLaunchKernel),       NAMED(cuGraphLaunch),        NAMED(cuModuleLoadData),   NAMED(cuMemAlloc_v2),
      NAMED(cuMemFree_v2),         NAMED(cuMemAllocHost_v2),    NAMED(cuMemcpyHtoD_v2),    NAMED(cuMemcpyDtoH_v2),
      NAMED(cuMemcpyHtoDAsync_v2), NAMED(cuMemcpyDtoHAsync_v2), NAMED(cuMemsetD8Async),    NAMED(cuStreamSynchronize),
      NAMED(cuCtxSynchronize),     NAMED(cuEventRecord),        NAMED(cuEventSynchronize), NAMED(cuStreamWaitEvent),
      NAMED(cuProfilerStart),      NAMED(cuProfilerStop),       NAMED(cuMemcpyPeerAsync),  NAMED(cuCtxGetCurrent)};
  if (domain != CUPTI_CB_DOMAIN_DRIVER_API || !names.contains(id)) return CUPTI_ERROR_INVALID_PARAMETER;
  *name = names.at(id);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiSetThreadIdType(CUpti_ActivityThreadIdType) { return CUPTI_SUCCESS; }

CUptiResult cuptiActivityGetAttribute(CUpti_ActivityAttribute, size_t*, void* value) {
  *static_cast<uint8_t*>(value) = state().thread_buffers;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivitySetAttribute(CUpti_ActivityAttribute, size_t*, void* value) {
  state().thread_buffers = *static_cast<uint8_t*>(value);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
  start_worker();
  const std::scoped_lock lock(state().mutex);
  state().request = request;
  state().complete = complete;
  fake_cuda_listen(on_record);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  const auto failure = static_cast<CUptiResult>(fake::setting("cupti_enable", CUPTI_SUCCESS));
  if (kind == CUPTI_ACTIVITY_KIND_SYNCHRONIZATION || kind == CUPTI_ACTIVITY_KIND_CUDA_EVENT ||
      kind == CUPTI_ACTIVITY_KIND_DRIVER)
    state().query_hooks += 2;
  return failure != CUPTI_SUCCESS ? failure : set(state().kinds, kind, true);
}

CUptiResult cuptiActivityEnableAndDump(CUpti_ActivityKind kind) {
  const CUptiResult result = cuptiActivityEnable(kind);
  if (const CUpti_Activity device{kind}; kind == CUPTI_ACTIVITY_KIND_DEVICE) on_record(&device, sizeof device, 0);
  fake_cuda_dump(kind);
  return result;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
  const std::scoped_lock lock(state().mutex);
  if (kind == CUPTI_ACTIVITY_KIND_DRIVER) state().calls.clear();
  state().kinds.erase(kind);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnableDriverApi(CUpti_CallbackId id, uint8_t on) {
  if (id == CUPTI_DRIVER_TRACE_CBID_cuCtxGetCurrent)
    state().query_hooks = std::max(state().query_hooks + (on != 0 ? 1 : -1), 0);
  return set(state().calls, id, on != 0);
}

CUptiResult cuptiActivityEnableRuntimeApi(CUpti_CallbackId, uint8_t) { return CUPTI_SUCCESS; }

CUptiResult cuptiActivityFlushAll(uint32_t flags) {
  while (getpid() != state().owner) pause();
  start_worker();
  const std::scoped_lock lock(state().mutex);
  deliver((flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED) != 0, 0);
  state().hazards += state().thread_buffers != 0 && !state().kinds.empty() ? 1 : 0;
  // In the buffers that it withholds, it notes which kernels have ended.
  for (const Buffer& buffer : state().buffers) {
    for (size_t at = 0; at < buffer.filled; at += kStride) {
      auto* kernel = reinterpret_cast<CUpti_ActivityKernel10*>(buffer.data + at);
      if (kernel->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL && kernel->end <= fake::now())
        kernel->completed = kernel->end;
    }
  }
  return CUPTI_SUCCESS;
}

extern "C" CUptiResult cuptiActivityGetEnabledKinds(CUpti_SubscriberHandle, CUpti_ActivityKind*, uint32_t*,
                                                    uint32_t* count) {
  const std::scoped_lock lock(state().mutex);
  *count = static_cast<uint32_t>(state().kinds.size());
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t* buffer, size_t size, CUpti_Activity** record) {
  uint8_t* next = *record == nullptr ? buffer : reinterpret_cast<uint8_t*>(*record) + kStride;
  if (next >= buffer + size) return CUPTI_ERROR_MAX_LIMIT_REACHED;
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
