// A fake libcuda.so.1. It keeps a timeline for each stream in real time, blocks where the real driver blocks, and
// reports what happens as CUPTI records. A kernel runs for as many nanoseconds as its first parameter says.
#include <cuda.h>
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <deque>
#include <fstream>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "call.hpp"

// As in the real driver, an exported function is a stub that jumps through a slot of a table.
#ifdef __x86_64__
#define DRIVER(name, ...)                                                                                 \
  asm(".pushsection .data\n.balign 8\nslot_" #name ": .quad own_" #name "\n.section .text\n.globl " #name \
      "\n.type " #name ", @function\n" #name ":\ncmpl $0x321cba00, shut_down(%rip)\njmp *slot_" #name     \
      "(%rip)\n.size " #name ", .-" #name "\n.popsection");                                               \
  extern "C" [[gnu::used, gnu::visibility("hidden")]] CUresult own_##name(__VA_ARGS__)
asm(".pushsection .data\nshut_down: .long 0\n.popsection");
#else
#define DRIVER(name, ...) extern "C" CUresult name(__VA_ARGS__)
#endif

#define CALL(name, first, second) \
  fake::Call(CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_##name, #name, first, second)

struct CUctx_st {
  uint32_t device = 0;
  CUstream null_stream = nullptr;
  bool active = true;
};

struct CUstream_st {
  uint32_t id;
  CUcontext context;
  CUpti_ActivityStreamFlag flag;
  uint64_t free_at = 0;
  bool capturing = false;
  bool capture_spoilt = false;
};

struct CUevent_st {
  uint64_t done_at = 0;
};

struct CUfunc_st {
  std::string name;
};

struct CUgraphExec_st {
  uint64_t nodes;
  uint64_t node_ns;
  bool traced = false;
  bool spoilt_by_finalizing = false;
  bool spoilt = false;
};

namespace {

using fake::Call;

/// What tracing adds to each node of a graph.
constexpr uint64_t kTracedNodeCallCost = 800;
constexpr uint64_t kTracedNodeGap = 500;

constexpr uint64_t kLaunchCost = 3000;
constexpr uint64_t kLaunchLatency = 5000;
constexpr uint64_t kAllocationCost = 200'000;
constexpr uint64_t kPinnedBytesPerNs = 50;
constexpr uint64_t kPageableBytesPerNs = 8;

struct Block {
  uint64_t bytes;
  CUpti_ActivityMemoryKind kind;
};

struct Driver {
  std::mutex mutex;
  std::map<int, CUctx_st> contexts;
  std::deque<CUstream_st> streams;
  std::map<uint64_t, Block> blocks;
  uint64_t next_address = 1ULL << 44U;
  uint64_t device_bytes = 0;
  uint64_t handles = 0;
  std::deque<CUgraphExec_st> graphs;
  std::atomic<bool> started{false};
  std::atomic<CUcontext> current{nullptr};
  std::atomic<const fake::Tool*> tool{nullptr};
  std::atomic<int> threads_inside{0};
  std::atomic<uint32_t> next_correlation{1};
};

Driver& driver() {
  static auto* const instance = new Driver;
  return *instance;
}

/// As in the real driver, it is in the static data, and outlives finalizing.
struct Subscriber {
  std::atomic<fake::Callback*> callback;
  const void* user;
  uint32_t sequence;
} subscriber;

template <class Record>
void report(const Record& record, uint64_t complete = 0) {
  if (const fake::Tool* tool = driver().tool)
    tool->record(reinterpret_cast<const CUpti_Activity*>(&record), sizeof record, complete);
}

bool records_kernels() {
  const fake::Tool* tool = driver().tool;
  return tool != nullptr && tool->records(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
}

thread_local int calls_open = 0;
thread_local bool open_call_seen = false;
thread_local uint32_t open_correlation = 0;
thread_local bool inside_driver = false;
thread_local CUcontext pushed_context = nullptr;

void spin_until(uint64_t time) {
  while (fake::now() < time) {
  }
}

CUstream_st& stream_of(CUstream stream) { return stream != nullptr ? *stream : *driver().current.load()->null_stream; }
uint32_t id_of(CUcontext context) { return context->device + 1; }

void report_context(CUcontext context) {
  report(CUpti_ActivityContext3{.kind = CUPTI_ACTIVITY_KIND_CONTEXT,
                                .contextId = id_of(context),
                                .deviceId = context->device,
                                .nullStreamId = static_cast<uint16_t>(context->null_stream->id)});
}

void report_stream(const CUstream_st& stream) {
  report(CUpti_ActivityStream{CUPTI_ACTIVITY_KIND_STREAM, id_of(stream.context), stream.id, 0, stream.flag, 0});
}

CUstream add_stream(CUcontext context, CUpti_ActivityStreamFlag flag) {
  constexpr uint32_t kFirstStream = 7;
  auto& streams = driver().streams;
  return &streams.emplace_back(CUstream_st{kFirstStream + static_cast<uint32_t>(streams.size()), context, flag});
}

void publish_memory() {
  const std::string folder = fake::variable("FAKE_GPU_DIR");
  if (!folder.empty())
    std::ofstream(folder + "/" + std::to_string(getpid())) << fake::kContextBytes + driver().device_bytes;
}

/// Gives `record` its place in the stream, and reports it. The legacy stream and the blocking ones wait for each other.
template <class Record>
uint64_t enqueue(Record record, const Call& call, CUstream handle, uint64_t duration, uint64_t gap = 1000) {
  std::unique_lock lock(driver().mutex);
  CUstream_st& stream = stream_of(handle);
  if (stream.capturing) return 0;
  uint64_t start = std::max(call.start + kLaunchLatency, stream.free_at + gap);
  for (const CUstream_st& other : driver().streams) {
    const bool one_is_null =
        other.flag == CUPTI_ACTIVITY_STREAM_CREATE_FLAG_NULL || stream.flag == CUPTI_ACTIVITY_STREAM_CREATE_FLAG_NULL;
    const bool exempt = other.flag == CUPTI_ACTIVITY_STREAM_CREATE_FLAG_NON_BLOCKING ||
                        stream.flag == CUPTI_ACTIVITY_STREAM_CREATE_FLAG_NON_BLOCKING;
    if (&other != &stream && other.context == stream.context && one_is_null && !exempt)
      start = std::max(start, other.free_at + 1000);
  }
  record.start = start;
  record.end = stream.free_at = start + duration;
  record.deviceId = stream.context->device;
  record.contextId = id_of(stream.context);
  record.streamId = stream.id;
  record.correlationId = call.correlation;
  lock.unlock();
  report(record, record.end);
  spin_until(call.start + kLaunchCost);
  return record.end;
}

uint64_t last_end() {
  uint64_t time = 0;
  for (const CUstream_st& stream : driver().streams) time = std::max(time, stream.free_at);
  return time;
}

uint64_t all_done_at() {
  const std::scoped_lock lock(driver().mutex);
  return last_end();
}

/// Whether there was one.
bool spoil_captures() {
  bool any = false;
  for (CUstream_st& stream : driver().streams) any |= stream.capture_spoilt = stream.capturing;
  return any;
}

bool is_pinned(const void* host) {
  const std::scoped_lock lock(driver().mutex);
  return driver().blocks.contains(reinterpret_cast<uint64_t>(host));
}

CUresult copy(const Call& call, bool to_device, const void* host, size_t bytes, CUstream stream, bool async) {
  const bool pinned = is_pinned(host);
  const auto host_kind =
      static_cast<uint8_t>(pinned ? CUPTI_ACTIVITY_MEMORY_KIND_PINNED : CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE);
  constexpr auto kDevice = static_cast<uint8_t>(CUPTI_ACTIVITY_MEMORY_KIND_DEVICE);
  const CUpti_ActivityMemcpy6 record{
      .kind = CUPTI_ACTIVITY_KIND_MEMCPY,
      .copyKind = static_cast<uint8_t>(to_device ? CUPTI_ACTIVITY_MEMCPY_KIND_HTOD : CUPTI_ACTIVITY_MEMCPY_KIND_DTOH),
      .srcKind = to_device ? host_kind : kDevice,
      .dstKind = to_device ? kDevice : host_kind,
      .bytes = bytes};
  static const uint64_t pinned_rate = fake::setting("pinned_gb_per_s", kPinnedBytesPerNs);
  const uint64_t end = enqueue(record, call, stream, 1000 + (bytes / (pinned ? pinned_rate : kPageableBytesPerNs)));
  if (!async || !pinned) spin_until(end + kLaunchLatency);
  return CUDA_SUCCESS;
}

void report_memory(const Call& call, CUpti_ActivityMemoryOperationType what, uint64_t address, Block block) {
  report(CUpti_ActivityMemory4{.kind = CUPTI_ACTIVITY_KIND_MEMORY2,
                               .memoryOperationType = what,
                               .memoryKind = block.kind,
                               .correlationId = call.correlation,
                               .address = address,
                               .bytes = block.bytes,
                               .timestamp = fake::now(),
                               .deviceId = driver().current.load()->device});
}

uint64_t free_bytes() {
  return fake::kMemoryBytes - driver().device_bytes - static_cast<uint64_t>(fake::setting("others", 0));
}

CUresult allocate(Call& call, uint64_t address, Block block) {
  spin_until(call.start + kAllocationCost);
  std::unique_lock lock(driver().mutex);
  if (block.kind == CUPTI_ACTIVITY_MEMORY_KIND_DEVICE) {
    if (block.bytes > free_bytes()) return call.result = CUDA_ERROR_OUT_OF_MEMORY;
    driver().device_bytes += block.bytes;
  }
  driver().blocks[address] = block;
  publish_memory();
  lock.unlock();
  report_memory(call, CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_ALLOCATION, address, block);
  return CUDA_SUCCESS;
}

CUresult release(Call& call, uint64_t address) {
  spin_until(std::max(all_done_at(), call.start) + kAllocationCost);
  std::unique_lock lock(driver().mutex);
  const auto block = driver().blocks.extract(address);
  if (!block) return call.result = CUDA_ERROR_INVALID_VALUE;
  if (block.mapped().kind == CUPTI_ACTIVITY_MEMORY_KIND_DEVICE) driver().device_bytes -= block.mapped().bytes;
  publish_memory();
  lock.unlock();
  report_memory(call, CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE, address, block.mapped());
  return CUDA_SUCCESS;
}

CUresult wait(const Call& call, uint64_t until) {
  spin_until(std::max(until, call.start) + kLaunchCost);
  return CUDA_SUCCESS;
}

template <class Value, class Given>
CUresult give(Value* out, Given value) {
  *out = static_cast<Value>(value);
  return CUDA_SUCCESS;
}

}  // namespace

Call::Call(CUpti_CallbackDomain domain, CUpti_CallbackId id, const char* name, void* first, void* second)
    : domain_(domain), id_(id), name_(name), parameters_{first, second} {
  // CUPTI numbers the calls, so one that began before it started has no number to share.
  const bool shares = calls_open++ > 0 && open_call_seen;
  if (!shares) open_correlation = driver().next_correlation++;
  open_call_seen = driver().tool != nullptr;
  correlation = open_correlation;
  if (domain == CUPTI_CB_DOMAIN_DRIVER_API) {
    inside_driver = true;
    ++driver().threads_inside;
  }
  report(CUPTI_API_ENTER);
  start = fake::now();
}

// With the setting `return_stall_us`, a thread loses its CPU for that long as a call of the runtime API returns.
Call::~Call() {
  static const auto stall = static_cast<useconds_t>(setting("return_stall_us", 0));
  if (stall != 0 && domain_ == CUPTI_CB_DOMAIN_RUNTIME_API) usleep(stall);
  report(CUPTI_API_EXIT);
  --calls_open;
  if (domain_ != CUPTI_CB_DOMAIN_DRIVER_API) return;
  inside_driver = false;
  --driver().threads_inside;
}

void Call::report(CUpti_ApiCallbackSite site) {
  const Tool* tool = driver().tool;
  CUcontext context = driver().current;
  const bool runtime = domain_ == CUPTI_CB_DOMAIN_RUNTIME_API;
  if (site == CUPTI_API_ENTER) entry_reported_ = tool != nullptr;
  if (tool == nullptr || !entry_reported_) return;
  const CUpti_CallbackData data{.callbackSite = site,
                                .functionName = name_,
                                .functionParams = static_cast<const void*>(parameters_.data()),
                                .functionReturnValue = &result,
                                .context = context,
                                .contextUid = context != nullptr ? id_of(context) : 0,
                                .correlationId = correlation};
  const CallReport call{.site = site, .data = data};
  subscriber.callback.load()(subscriber.user, runtime ? kRuntimeDomain : kDriverDomain, id_, &call);
}

bool fake::set_tool(const Tool* tool) {
  const bool kernels_were_on = records_kernels();
  const std::scoped_lock lock(driver().mutex);
  if (subscriber.user == nullptr) {
    subscriber.callback = tool->call;
    subscriber.user = tool;
    subscriber.sequence = static_cast<uint32_t>(setting("callback_sequence", 2));
  }
  if (tool != nullptr && tool != subscriber.user) return false;
  if (driver().threads_inside > (inside_driver ? 1 : 0)) std::abort();
  spoil_captures();
  while (now() < last_end()) usleep(100);
  for (CUgraphExec_st& graph : driver().graphs) {
    graph.spoilt |= graph.spoilt_by_finalizing || (graph.traced && !kernels_were_on);
    graph.traced = false;
  }
  driver().next_correlation = static_cast<uint32_t>(setting("first_correlation", 1));
  driver().tool = tool;
  return true;
}

void fake::spoil_graphs() {
  for (CUgraphExec_st& graph : driver().graphs) graph.spoilt = true;
}

uint32_t fake::stream_id(CUstream stream) { return stream_of(stream).id; }

void fake::dump(CUpti_ActivityKind kind) {
  for (const CUstream_st& stream : driver().streams) {
    if (kind == CUPTI_ACTIVITY_KIND_STREAM) report_stream(stream);
    if (kind == CUPTI_ACTIVITY_KIND_CONTEXT && &stream == stream.context->null_stream) report_context(stream.context);
  }
}

CUresult cuInit(unsigned) {
  static std::once_flag once;
  if (fake::setting("gpus", 1) == 0) return CUDA_ERROR_NO_DEVICE;
  std::call_once(once, [] {
    driver().started = true;
#ifdef __x86_64__
    // With the setting `hookable=0`, one slot leads out of the driver, as in a layout that the tracer does not know.
    extern void* volatile unused_slot __asm__("slot_cuMemsetD32_v2") __attribute__((visibility("hidden")));
    if (fake::setting("hookable", 1) == 0) unused_slot = reinterpret_cast<void*>(&pause);
#endif
    memfd_create("/dev/nvidia-uvm", MFD_CLOEXEC);  // As near as a test gets to holding the driver's device file.
    const std::string path = fake::variable("CUDA_INJECTION64_PATH");
    void* library = path.empty() ? nullptr : dlopen(path.c_str(), RTLD_NOW);
    if (library != nullptr) reinterpret_cast<int (*)()>(dlsym(library, "InitializeInjection"))();
  });
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) { return give(version, fake::setting("cuda_version", 13000)); }

CUresult cuDeviceGetCount(int* count) {
  return driver().started ? give(count, fake::setting("visible", fake::setting("gpus", 1)))
                          : CUDA_ERROR_NOT_INITIALIZED;
}
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice) { return give(bytes, fake::kMemoryBytes); }

// The setting `others` is what other processes hold.
CUresult cuMemGetInfo(size_t* free, size_t* total) {
  const std::scoped_lock lock(driver().mutex);
  *free = free_bytes();
  return give(total, fake::kMemoryBytes);
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return ordinal < fake::setting("gpus", 1) ? give(device, ordinal) : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char* name, int size, CUdevice) {
  std::strncpy(name, fake::kName, static_cast<size_t>(size));
  return CUDA_SUCCESS;
}

// With the setting `first_visible`, CUDA's device 0 is NVML's of that index, as under CUDA_VISIBLE_DEVICES.
// That variable itself is read only where it names a MIG instance.
CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  const std::string visible = fake::variable("CUDA_VISIBLE_DEVICES");
  const int id = visible.starts_with("MIG-")
                     ? std::stoi(visible.substr(4, 2), nullptr, 16)
                     : fake::kFirstId + device + static_cast<int>(fake::setting("first_visible", 0));
  std::memset(uuid->bytes, id, sizeof uuid->bytes);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_PCI_BUS_ID:
      return give(value, fake::kFirstId + device + fake::setting("first_visible", 0));
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return give(value, 9);
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return give(value, 132);
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR: return give(value, 2048);
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR: return give(value, 32);
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR: return give(value, 65536);
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR: return give(value, 233472);
    case CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT: return give(value, 3);
    default: return give(value, 0);
  }
}

DRIVER(cuDevicePrimaryCtxRetain, CUcontext* context, CUdevice device) {
  const auto [entry, added] = driver().contexts.try_emplace(device, CUctx_st{static_cast<uint32_t>(device)});
  *context = &entry->second;
  entry->second.active = true;
  if (!added) return CUDA_SUCCESS;
  entry->second.null_stream = add_stream(*context, CUPTI_ACTIVITY_STREAM_CREATE_FLAG_NULL);
  report_context(*context);
  publish_memory();
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned*, int* active) {
  return give(active, driver().contexts.contains(device) && driver().contexts[device].active);
}

DRIVER(cuDevicePrimaryCtxRelease_v2, CUdevice) { return CUDA_SUCCESS; }

DRIVER(cuDevicePrimaryCtxReset_v2, CUdevice device) {
  const std::scoped_lock lock(driver().mutex);
  driver().contexts[device].active = false;
  driver().blocks.clear();
  driver().device_bytes = 0;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return give(context, pushed_context != nullptr ? pushed_context : driver().current.load());
}

CUresult cuCtxGetDevice(CUdevice* device) { return give(device, driver().current.load()->device); }

CUresult cuCtxPushCurrent(CUcontext context) {
  return context->active ? give(&pushed_context, context) : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

CUresult cuCtxPopCurrent(CUcontext* context) { return give(context, std::exchange(pushed_context, nullptr)); }

CUresult cuCtxSetCurrent(CUcontext context) {
  driver().current = context;
  return CUDA_SUCCESS;
}

DRIVER(cuCtxCreate_v2, CUcontext* context, unsigned, CUdevice) { return give(context, new CUctx_st); }
DRIVER(cuCtxDetach, CUcontext context) { return give(&context->active, false); }

DRIVER(cuMemCreate, CUmemGenericAllocationHandle* handle, size_t, const CUmemAllocationProp*, unsigned long long) {
  return give(handle, ++driver().handles);
}

DRIVER(cuMemImportFromShareableHandle, CUmemGenericAllocationHandle* handle, void*, CUmemAllocationHandleType) {
  return give(handle, ++driver().handles);
}

DRIVER(cuMemMap, CUdeviceptr, size_t, size_t, CUmemGenericAllocationHandle, unsigned long long) { return CUDA_SUCCESS; }
DRIVER(cuMemUnmap, CUdeviceptr, size_t) { return CUDA_SUCCESS; }

CUresult cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp* properties, CUmemGenericAllocationHandle) {
  return give(&properties->location, CUmemLocation{CU_MEM_LOCATION_TYPE_DEVICE, 0});
}

DRIVER(cuModuleLoadData, CUmodule* module, const void*) {
  const Call call = CALL(cuModuleLoadData, nullptr, nullptr);
  return give(module, nullptr);
}

DRIVER(cuModuleGetFunction, CUfunction* function, CUmodule, const char* name) {
  return give(function, new CUfunc_st{name});
}

DRIVER(cuLaunchKernel, CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
       unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void** parameters, void**) {
  static const bool blocking = fake::variable("CUDA_LAUNCH_BLOCKING") == "1";
  const Call call = CALL(cuLaunchKernel, nullptr, nullptr);
  const auto number = [](unsigned value) { return static_cast<int32_t>(value); };
  const CUpti_ActivityKernel10 record{.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                                      .registersPerThread = 32,
                                      .gridX = number(grid_x),
                                      .gridY = number(grid_y),
                                      .gridZ = number(grid_z),
                                      .blockX = number(block_x),
                                      .blockY = number(block_y),
                                      .blockZ = number(block_z),
                                      .dynamicSharedMemory = number(shared_bytes),
                                      .name = function->name.c_str()};
  const uint64_t end = enqueue(record, call, stream, *static_cast<const uint64_t*>(parameters[0]));
  if (blocking) spin_until(end + kLaunchLatency);
  return CUDA_SUCCESS;
}

extern "C" CUresult cuProfilerStart() { return CALL(cuProfilerStart, nullptr, nullptr).result; }
extern "C" CUresult cuProfilerStop() { return CALL(cuProfilerStop, nullptr, nullptr).result; }

extern "C" CUresult fake_cuda_make_graph(CUgraphExec* graph, uint64_t nodes, uint64_t node_ns) {
  const std::scoped_lock lock(driver().mutex);
  return give(graph, &driver().graphs.emplace_back(CUgraphExec_st{nodes, node_ns}));
}

DRIVER(cuGraphLaunch, CUgraphExec graph, CUstream stream) {
  Call call = CALL(cuGraphLaunch, graph, stream);
  if (graph->spoilt) return call.result = CUDA_ERROR_LAUNCH_FAILED;
  const bool traced = records_kernels();
  graph->spoilt_by_finalizing |= graph->traced && !traced;
  graph->traced |= traced;
  const CUpti_ActivityKernel10 node{.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                                    .gridX = 4096,
                                    .gridY = 1,
                                    .gridZ = 1,
                                    .blockX = 256,
                                    .blockY = 1,
                                    .blockZ = 1,
                                    .name = "node",
                                    .graphId = 1};
  if (!traced) {
    enqueue(node, call, stream, graph->nodes * graph->node_ns);
    return CUDA_SUCCESS;
  }
  spin_until(call.start + (graph->nodes * kTracedNodeCallCost));
  call.start = fake::now();
  for (uint64_t i = 0; i < graph->nodes; ++i) enqueue(node, call, stream, graph->node_ns, kTracedNodeGap);
  return CUDA_SUCCESS;
}

DRIVER(cuMemAlloc_v2, CUdeviceptr* address, size_t bytes) {
  Call call = CALL(cuMemAlloc_v2, nullptr, nullptr);
  *address = driver().next_address += 1ULL << 37U;
  return allocate(call, *address, {bytes, CUPTI_ACTIVITY_MEMORY_KIND_DEVICE});
}

DRIVER(cuMemAllocManaged, CUdeviceptr* address, size_t bytes, unsigned) {
  Call call = CALL(cuMemAllocManaged, nullptr, nullptr);
  *address = driver().next_address += 1ULL << 37U;
  if (const fake::Tool* tool = driver().tool) tool->note_managed_allocation();
  return allocate(call, *address, {bytes, CUPTI_ACTIVITY_MEMORY_KIND_MANAGED});
}

/// Reports pages that have just moved, between the host and the current GPU. `cause` is CUPTI's.
extern "C" void fake_cuda_migrate(uint64_t bytes, bool to_host, uint32_t cause) {
  const uint64_t start = fake::now();
  spin_until(start + (bytes / kPageableBytesPerNs));
  const uint32_t gpu = driver().current.load()->device;
  report(CUpti_ActivityUnifiedMemoryCounter3{
      .kind = CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER,
      .counterKind = to_host ? CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH
                             : CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD,
      .value = bytes,
      .start = start,
      .end = start + (bytes / kPageableBytesPerNs),
      .srcId = to_host ? gpu : 0,
      .dstId = to_host ? 0 : gpu,
      .flags = cause});
}

DRIVER(cuMemFree_v2, CUdeviceptr address) {
  Call call = CALL(cuMemFree_v2, nullptr, nullptr);
  return release(call, address);
}

DRIVER(cuMemAllocHost_v2, void** host, size_t bytes) {
  Call call = CALL(cuMemAllocHost_v2, nullptr, nullptr);
  *host = std::malloc(bytes);
  return allocate(call, reinterpret_cast<uint64_t>(*host), {bytes, CUPTI_ACTIVITY_MEMORY_KIND_PINNED});
}

DRIVER(cuMemcpyHtoD_v2, CUdeviceptr, const void* host, size_t bytes) {
  return copy(CALL(cuMemcpyHtoD_v2, nullptr, nullptr), true, host, bytes, nullptr, false);
}

DRIVER(cuMemcpyDtoH_v2, void* host, CUdeviceptr, size_t bytes) {
  return copy(CALL(cuMemcpyDtoH_v2, nullptr, nullptr), false, host, bytes, nullptr, false);
}

DRIVER(cuMemcpyHtoDAsync_v2, CUdeviceptr, const void* host, size_t bytes, CUstream stream) {
  return copy(CALL(cuMemcpyHtoDAsync_v2, nullptr, nullptr), true, host, bytes, stream, true);
}

DRIVER(cuMemcpyDtoHAsync_v2, void* host, CUdeviceptr, size_t bytes, CUstream stream) {
  return copy(CALL(cuMemcpyDtoHAsync_v2, nullptr, nullptr), false, host, bytes, stream, true);
}

/// Directly, or with the setting `staged_peer_copies` out to the host and in again.
DRIVER(cuMemcpyPeerAsync, CUdeviceptr, CUcontext to, CUdeviceptr, CUcontext from, size_t bytes, CUstream) {
  const Call call = CALL(cuMemcpyPeerAsync, nullptr, nullptr);
  const uint64_t duration = bytes / fake::setting("peer_gb_per_s", 20);
  if (fake::setting("staged_peer_copies", 0) == 0) {
    enqueue(CUpti_ActivityMemcpyPtoP4{.kind = CUPTI_ACTIVITY_KIND_MEMCPY2,
                                      .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_PTOP,
                                      .bytes = bytes,
                                      .srcDeviceId = from->device,
                                      .dstDeviceId = to->device},
            call, from->null_stream, duration);
    return CUDA_SUCCESS;
  }
  for (const auto kind : {CUPTI_ACTIVITY_MEMCPY_KIND_DTOH, CUPTI_ACTIVITY_MEMCPY_KIND_HTOD}) {
    enqueue(
        CUpti_ActivityMemcpy6{
            .kind = CUPTI_ACTIVITY_KIND_MEMCPY, .copyKind = static_cast<uint8_t>(kind), .bytes = bytes},
        call, (kind == CUPTI_ACTIVITY_MEMCPY_KIND_DTOH ? from : to)->null_stream, duration);
  }
  return CUDA_SUCCESS;
}

DRIVER(cuMemsetD8Async, CUdeviceptr, unsigned char, size_t bytes, CUstream stream) {
  const Call call = CALL(cuMemsetD8Async, nullptr, nullptr);
  enqueue(
      CUpti_ActivityMemset4{
          .kind = CUPTI_ACTIVITY_KIND_MEMSET, .bytes = bytes, .memoryKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE},
      call, stream, 1000);
  return CUDA_SUCCESS;
}

DRIVER(cuStreamCreate, CUstream* stream, unsigned flags) {
  std::unique_lock lock(driver().mutex);
  *stream =
      add_stream(driver().current, flags == CU_STREAM_NON_BLOCKING ? CUPTI_ACTIVITY_STREAM_CREATE_FLAG_NON_BLOCKING
                                                                   : CUPTI_ACTIVITY_STREAM_CREATE_FLAG_DEFAULT);
  lock.unlock();
  report_stream(**stream);
  return CUDA_SUCCESS;
}

DRIVER(cuStreamSynchronize, CUstream stream) {
  return wait(CALL(cuStreamSynchronize, stream, nullptr), stream_of(stream).free_at);
}

DRIVER(cuCtxSynchronize, void) { return wait(CALL(cuCtxSynchronize, nullptr, nullptr), all_done_at()); }

DRIVER(cuStreamBeginCapture_v2, CUstream stream, CUstreamCaptureMode) {
  const std::scoped_lock lock(driver().mutex);
  stream->capturing = true;
  return CUDA_SUCCESS;
}

DRIVER(cuStreamEndCapture, CUstream stream, CUgraph*) {
  const std::scoped_lock lock(driver().mutex);
  stream->capturing = false;
  return std::exchange(stream->capture_spoilt, false) ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  const std::scoped_lock lock(driver().mutex);
  return give(status, stream_of(stream).capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE);
}

DRIVER(cuEventCreate, CUevent* event, unsigned) { return give(event, new CUevent_st); }

DRIVER(cuEventDestroy_v2, CUevent event) {
  delete event;
  return CUDA_SUCCESS;
}

DRIVER(cuEventRecord, CUevent event, CUstream stream) {
  const Call call = CALL(cuEventRecord, event, stream);
  event->done_at = std::max(stream_of(stream).free_at, fake::now());
  return CUDA_SUCCESS;
}

DRIVER(cuCtxRecordEvent, CUcontext, CUevent event) {
  const std::scoped_lock lock(driver().mutex);
  event->done_at = last_end();
  return spoil_captures() ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event) { return event->done_at <= fake::now() ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY; }

#undef cuEventElapsedTime
DRIVER(cuEventElapsedTime, float* milliseconds, CUevent start, CUevent end) {
  return give(milliseconds, static_cast<double>(end->done_at - start->done_at) / 1e6);
}

DRIVER(cuEventSynchronize, CUevent event) { return wait(CALL(cuEventSynchronize, event, nullptr), event->done_at); }

DRIVER(cuStreamWaitEvent, CUstream stream, CUevent event, unsigned) {
  stream_of(stream).free_at = std::max(stream_of(stream).free_at, event->done_at);
  return wait(CALL(cuStreamWaitEvent, stream, event), 0);
}

DRIVER(cuMemsetD32_v2, CUdeviceptr, unsigned, size_t) { return CUDA_ERROR_NOT_SUPPORTED; }
