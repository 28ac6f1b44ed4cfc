#include "trace/cupti.hpp"

#include <cupti_driver_cbid.h>
#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <span>
#include <string_view>

#include "trace/driver.hpp"
#include "trace/locate.hpp"
#include "trace/system.hpp"

namespace gpuwhy::trace {
namespace {

/// Tracing every call costs a launch-bound program three times what tracing these does. Each is what follows "cuda"
/// or "cu" in a name. Matching on names needs no table of ids, which grows with every release.
constexpr std::string_view kWantedCalls[] = {"Launch",
                                             "GraphLaunch",
                                             "Memcpy",
                                             "Memset",
                                             "MemPrefetch",
                                             "DeviceSynchronize",
                                             "ThreadSynchronize",
                                             "CtxSynchronize",
                                             "StreamSynchronize",
                                             "EventSynchronize",
                                             "EventRecord",
                                             "StreamWaitEvent",
                                             "StreamAddCallback",
                                             "Malloc",
                                             "MemAlloc",
                                             "HostAlloc",
                                             "MemHostAlloc",
                                             "HostRegister",
                                             "MemHostRegister",
                                             "MemCreate",
                                             "MemMap",
                                             "MemSetAccess",
                                             "Free",
                                             "MemFree",
                                             "HostUnregister",
                                             "MemHostUnregister",
                                             "MemUnmap",
                                             "MemRelease",
                                             "ModuleLoad",
                                             "LibraryLoad",
                                             "GraphInstantiate",
                                             "ProfilerSt"};

/// Calls that only answer a question, so that no record comes of them. PyTorch makes over 20 of them for each launch.
constexpr std::string_view kQueries[] = {"GetDevice",
                                         "DeviceGet",
                                         "DevicePrimaryCtxGetState",
                                         "CtxGet",
                                         "GetLastError",
                                         "PeekAtLastError",
                                         "GetError",
                                         "StreamIsCapturing",
                                         "StreamGetCaptureInfo",
                                         "KernelGetName",
                                         "KernelGetAttribute",
                                         "FuncGetAttribute",
                                         "PointerGetAttribute",
                                         "Occupancy"};

/// Cheap, and needed whole: they stay on while tracing is paused.
constexpr CUpti_ActivityKind kStandingKinds[] = {CUPTI_ACTIVITY_KIND_CONTEXT, CUPTI_ACTIVITY_KIND_STREAM,
                                                 CUPTI_ACTIVITY_KIND_MEMORY2};

/// The stream and event that a call names. These stay on too, since enabling either hooks every call anew.
constexpr CUpti_ActivityKind kTargetKinds[] = {CUPTI_ACTIVITY_KIND_SYNCHRONIZATION, CUPTI_ACTIVITY_KIND_CUDA_EVENT};

constexpr CUpti_ActivityKind kTracedKinds[] = {CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMCPY2,
                                               CUPTI_ACTIVITY_KIND_MEMSET, CUPTI_ACTIVITY_KIND_OVERHEAD};

/// A CUPTI that is older than the GPU can crash the program, as 11.7 does on Hopper. These are the versions of
/// CUDA 11.8, which knows every GPU before Blackwell, and of 12.8.
constexpr uint32_t oldest_version_for(int compute_major) { return compute_major < 10 ? 18 : 26; }

/// The last version that was seen to start its thread in the first call of the activity API.
constexpr uint32_t kLastKnownVersion = 130599;

/// Well past the last id of either API.
constexpr uint32_t kCallIdLimit = 2048;

/// What the sessions of this process have left behind in CUPTI.
struct {
  bool callbacks = false;
  bool standing_kinds = false;
  bool graph_trace = false;
} left;

template <class Function>
bool bind(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  return function != nullptr;
}

bool is_one_of(std::span<const std::string_view> calls, const char* name) {
  if (name == nullptr) return false;
  std::string_view rest = name;
  for (const std::string_view prefix : {"__cuda", "cuda", "cu"}) {
    if (!rest.starts_with(prefix)) continue;
    rest.remove_prefix(prefix.size());
    break;
  }
  return std::ranges::any_of(calls, [&](std::string_view call) { return rest.starts_with(call); });
}

void CUPTIAPI ignore_callback(void*, CUpti_CallbackDomain, CUpti_CallbackId, const void*) {}

std::string not_found(int driver_major) {
  if (const char* chosen = std::getenv("GPUWHY_CUPTI"); chosen != nullptr && *chosen != '\0') {
    return std::string("GPUWHY_CUPTI=") + chosen + " is not the absolute path of a usable libcupti or of its folder.";
  }
  if (driver_major < 12)
    return "The driver is for CUDA " + std::to_string(driver_major) + "; tracing needs 12 or later.";
  return std::string("libcupti was not found. Install it with `pip install ") +
         (driver_major == 12 ? "nvidia-cuda-cupti-cu12" : "nvidia-cuda-cupti") + "`, or set GPUWHY_CUPTI to its path.";
}

}  // namespace

bool Cupti::load(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  was_loaded_ = library != nullptr;
  if (!was_loaded_) library = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr) return false;
  bind(library, "cuptiActivityEnableRuntimeApi", api_.enable_runtime_call);
  bind(library, "cuptiActivityEnableDriverApi", api_.enable_driver_call);
  bind(library, "cuptiActivityEnableAndDump", api_.enable_and_dump);
  bind(library, "cuptiActivityGetEnabledKinds", api_.enabled_kinds);
  path_ = path;
  return bind(library, "cuptiGetVersion", api_.get_version) &&
         bind(library, "cuptiGetResultString", api_.result_string) &&
         bind(library, "cuptiGetTimestamp", api_.timestamp) && bind(library, "cuptiSubscribe", api_.subscribe) &&
         bind(library, "cuptiUnsubscribe", api_.unsubscribe) &&
         bind(library, "cuptiGetCallbackName", api_.callback_name) &&
         bind(library, "cuptiSetThreadIdType", api_.set_thread_id_type) &&
         bind(library, "cuptiActivityGetAttribute", api_.get_attribute) &&
         bind(library, "cuptiActivitySetAttribute", api_.set_attribute) &&
         bind(library, "cuptiActivityRegisterCallbacks", api_.register_callbacks) &&
         bind(library, "cuptiActivityEnable", api_.enable) && bind(library, "cuptiActivityDisable", api_.disable) &&
         bind(library, "cuptiActivityFlushAll", api_.flush_all) &&
         bind(library, "cuptiActivityGetNextRecord", api_.next_record) &&
         bind(library, "cuptiActivityGetNumDroppedRecords", api_.dropped_records) &&
         api_.get_version(&version_) == CUPTI_SUCCESS;
}

std::string Cupti::failure(const char* action, CUptiResult result) const {
  const char* text = nullptr;
  api_.result_string(result, &text);
  return path_ + " (version " + std::to_string(version_) + ") could not " + action + ": " +
         (text != nullptr ? text : "error " + std::to_string(result)) +
         ". It may be too old for this GPU or too new for this driver; GPUWHY_CUPTI chooses another.";
}

std::string Cupti::open(const TraceOptions& options, CUpti_BuffersCallbackRequestFunc request,
                        CUpti_BuffersCallbackCompleteFunc complete) {
  options_ = options;
  request_ = request;
  complete_ = complete;
  // Some releases of CUPTI crash in any call where there is no driver.
  const int driver_major = driver_version() / 1000;
  if (driver_major == 0) return "The program has loaded no CUDA driver.";
  if (!std::ranges::any_of(cupti_candidates(driver_major), [&](const std::string& path) { return load(path); })) {
    return not_found(driver_major);
  }
  if (version_ >= oldest_version_for(options.oldest_gpu)) return {};
  return path_ + " (version " + std::to_string(version_) + ") is too old, and could crash the program.";
}

// Before 13.2 nothing tells of a client that does not subscribe: a flush succeeds with no callbacks too, whatever the
// header says. But where that flush does not have to start CUPTI's thread, someone was here first.
bool Cupti::has_earlier_client() const {
  if (!was_loaded_ || options_.late) return false;
  if (version_ > kLastKnownVersion) {
    uint32_t kinds = 0;
    return api_.enabled_kinds != nullptr && api_.enabled_kinds(nullptr, nullptr, nullptr, &kinds) == CUPTI_SUCCESS &&
           kinds > 0;
  }
  const auto before = list_threads();
  flush(false);
  return !before.empty() && std::ranges::includes(before, list_threads());
}

bool Cupti::has_thread_buffers() const {
  uint8_t value = 0;
  size_t size = sizeof value;
  return api_.get_attribute(CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER, &size, &value) == CUPTI_SUCCESS &&
         value != 0;
}

// That must not be changed while anything is recorded, so there is no way back once JAX's profiler has changed it.
bool Cupti::share_buffers() const {
  uint8_t off = 0;
  size_t size = sizeof off;
  if (!left.standing_kinds && !left.graph_trace && has_thread_buffers())
    api_.set_attribute(CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER, &size, &off);
  return !has_thread_buffers();
}

bool Cupti::was_claimed() { return left.callbacks; }

void Cupti::dump_devices() const {
  if (api_.enable_and_dump != nullptr && api_.enable_and_dump(CUPTI_ACTIVITY_KIND_DEVICE) == CUPTI_SUCCESS)
    enable(CUPTI_ACTIVITY_KIND_DEVICE, false);
}

std::string Cupti::start() {
  if (!share_buffers())
    return "Another tool, such as JAX's profiler, has left CUPTI in a state that is unsafe to trace in.";
  if (const CUptiResult result = claim(options_.late); result != CUPTI_SUCCESS) return failure("start", result);
  // Switching this after a graph has run can crash the program, so it is set now or never.
  if (!options_.graph_nodes && !options_.late)
    left.graph_trace = enable(CUPTI_ACTIVITY_KIND_GRAPH_TRACE, true) == CUPTI_SUCCESS;

  enable_calls(!options_.late);
  return {};
}

CUptiResult Cupti::claim(bool late) {
  left.callbacks = left.standing_kinds = true;
  api_.set_thread_id_type(CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM);
  if (const CUptiResult result = api_.register_callbacks(request_, complete_); result != CUPTI_SUCCESS) return result;
  for (const CUpti_ActivityKind kind : kStandingKinds) {
    const bool dump = late && kind != CUPTI_ACTIVITY_KIND_MEMORY2 && api_.enable_and_dump != nullptr;
    if (const CUptiResult result = dump ? api_.enable_and_dump(kind) : api_.enable(kind); result != CUPTI_SUCCESS) {
      stop();
      return result;
    }
  }
  return CUPTI_SUCCESS;
}

bool Cupti::reclaim() {
  // PyTorch leaves CUPTI with a clock that counts cycles. Being preempted can spoil a try.
  bool counts_nanoseconds = false;
  for (int tried = 0; tried < 3 && !counts_nanoseconds; ++tried) {
    uint64_t first = 0;
    uint64_t second = 0;
    const int64_t before = now();
    api_.timestamp(&first);
    usleep(5000);
    api_.timestamp(&second);
    const double pace = static_cast<double>(second - first) / static_cast<double>(now() - before);
    counts_nanoseconds = pace > 0.95 && pace < 1.01;
  }
  if (!counts_nanoseconds || !share_buffers() || claim(true) != CUPTI_SUCCESS) return false;
  flush(false);  // It may be filling a buffer of the other client's.
  enable_calls(false);
  return true;
}

CUptiResult Cupti::enable(CUpti_ActivityKind kind, bool on) const {
  return on ? api_.enable(kind) : api_.disable(kind);
}

// Calls stay on between windows: see `unhook_queries`. Those that are enabled singly reach only the contexts that are
// created afterwards (CUPTI 13.0), where enabling a whole API reaches them all.
void Cupti::enable_calls(bool singly) {
  calls_filtered_ = !options_.all_calls && api_.enable_runtime_call != nullptr && api_.enable_driver_call != nullptr;
  singly = singly && calls_filtered_;
  if (!singly) {
    enable(CUPTI_ACTIVITY_KIND_RUNTIME, true);
    enable(CUPTI_ACTIVITY_KIND_DRIVER, true);
  }
  if (calls_filtered_) switch_calls(singly);
  for (const CUpti_ActivityKind kind : kTargetKinds) enable(kind, true);
  // While CUDA starts, other threads can only wait for it.
  if (calls_filtered_ && (singly || await_rest())) unhook_queries();
}

// A hooked call costs 0.3 µs even where it is not recorded, and so queries alone slow a launch-bound PyTorch step by a
// fifth. CUPTI counts the reasons for a hook: one for each kind that wants it, and more for each context. Disabling a
// call takes one away, down to none.
//
// A thread that is inside a call as its hook goes loses count of its nesting, and from then on gives all its work one
// correlation id. No query blocks, so a thread that rests is inside none.
void Cupti::unhook_queries() const {
  constexpr int kMostReasons = 40;
  for (uint32_t id = 1; id < kCallIdLimit; ++id) {
    const bool runtime = is_one_of(kQueries, call_name(CUPTI_CB_DOMAIN_RUNTIME_API, id));
    const bool driver = is_one_of(kQueries, call_name(CUPTI_CB_DOMAIN_DRIVER_API, id));
    for (int i = 0; runtime && i < kMostReasons; ++i) api_.enable_runtime_call(id, 0);
    for (int i = 0; driver && i < kMostReasons; ++i) api_.enable_driver_call(id, 0);
  }
}

void Cupti::switch_calls(bool wanted) const {
  for (uint32_t id = 1; id < kCallIdLimit; ++id) {
    const char* runtime = call_name(CUPTI_CB_DOMAIN_RUNTIME_API, id);
    const char* driver = call_name(CUPTI_CB_DOMAIN_DRIVER_API, id);
    const bool is_echo = id == CUPTI_DRIVER_TRACE_CBID_cuDriverGetVersion;  // See `Session::still_own_cupti`.
    if (runtime != nullptr && wants_call(runtime) == wanted) api_.enable_runtime_call(id, wanted ? 1 : 0);
    if ((driver != nullptr || is_echo) && (is_echo || wants_call(driver)) == wanted)
      api_.enable_driver_call(id, wanted ? 1 : 0);
  }
}

std::string Cupti::trace(bool on) {
  if (const CUptiResult result = enable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, on); on && result != CUPTI_SUCCESS) {
    return failure("trace kernels", result);
  }
  for (const CUpti_ActivityKind kind : kTracedKinds) enable(kind, on);
  return {};
}

void Cupti::stop() {
  left.standing_kinds = false;
  for (const CUpti_ActivityKind kind : kStandingKinds) enable(kind, false);
  for (const CUpti_ActivityKind kind : kTargetKinds) enable(kind, false);
  // This silences the calls that were enabled singly too, and leaves them the hooks that a thread may be inside of.
  enable(CUPTI_ACTIVITY_KIND_RUNTIME, false);
  enable(CUPTI_ACTIVITY_KIND_DRIVER, false);
  if (calls_filtered_ && await_rest()) unhook_queries();
}

bool Cupti::has_other_client() const {
  CUpti_SubscriberHandle handle = nullptr;
  const CUptiResult result = api_.subscribe(&handle, ignore_callback, nullptr);
  if (result == CUPTI_SUCCESS) api_.unsubscribe(handle);
  return result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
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

bool Cupti::wants_call(const char* name) const {
  return options_.all_calls ? name != nullptr : is_one_of(kWantedCalls, name);
}

}  // namespace gpuwhy::trace
