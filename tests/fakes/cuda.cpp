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
#include <vector>

#include "fake.hpp"

struct CUctx_st {
  uint32_t device = 0;
  CUstream null_stream = nullptr;
};

struct CUstream_st {
  uint32_t id;
  CUcontext context;
  CUpti_ActivityStreamFlag flag;
  uint64_t free_at = 0;
};

struct CUevent_st {
  uint32_t id;
  uint64_t done_at = 0;
};

struct CUfunc_st {
  std::string name;
};

namespace {

constexpr uint64_t kLaunchCost = 3000;
constexpr uint64_t kLaunchLatency = 5000;
constexpr uint64_t kAllocationCost = 200'000;
constexpr uint64_t kPinnedBytesPerNs = 50;
constexpr uint64_t kPageableBytesPerNs = 8;
constexpr uint32_t kAbsent = UINT32_MAX;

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
  uint32_t next_event = 1;
  std::atomic<bool> started{false};
  std::atomic<CUcontext> current{nullptr};
  std::atomic<fake::Listener> listener{nullptr};
  std::atomic<uint32_t> next_correlation{static_cast<uint32_t>(fake::setting("first_correlation", 1))};
};

Driver& driver() {
  static auto* const instance = new Driver;
  return *instance;
}

template <class Record>
void report(const Record& record, uint64_t complete = 0) {
  if (const fake::Listener listener = driver().listener) {
    listener(reinterpret_cast<const CUpti_Activity*>(&record), sizeof record, complete);
  }
}

void spin_until(uint64_t time) {
  while (fake::now() < time) {
  }
}

/// One call of the API, which is reported when it returns.
struct Call {
  explicit Call(CUpti_driver_api_trace_cbid which) : id(which) {}
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() {
    report(CUpti_ActivityAPI{CUPTI_ACTIVITY_KIND_DRIVER, id, start, fake::now(), static_cast<uint32_t>(getpid()),
                             static_cast<uint32_t>(gettid()), correlation, result});
  }

  CUpti_CallbackId id;
  uint64_t start = fake::now();
  uint32_t correlation = driver().next_correlation++;
  CUresult result = CUDA_SUCCESS;
};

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
uint64_t enqueue(Record record, const Call& call, CUstream handle, uint64_t duration) {
  std::unique_lock lock(driver().mutex);
  CUstream_st& stream = stream_of(handle);
  uint64_t start = std::max(call.start + kLaunchLatency, stream.free_at + 1000);
  for (const CUstream_st& other : driver().streams) {
    const bool one_is_null =
        other.flag == CUPTI_ACTIVITY_STREAM_CREATE_FLAG_NULL || stream.flag == CUPTI_ACTIVITY_STREAM_CREATE_FLAG_NULL;
    const bool exempt = other.flag == CUPTI_ACTIVITY_STREAM_CREATE_FLAG_NON_BLOCKING ||
                        stream.flag == CUPTI_ACTIVITY_STREAM_CREATE_FLAG_NON_BLOCKING;
    if (other.context == stream.context && one_is_null && !exempt) start = std::max(start, other.free_at + 1000);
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

uint64_t all_done_at() {
  const std::scoped_lock lock(driver().mutex);
  uint64_t time = 0;
  for (const CUstream_st& stream : driver().streams) time = std::max(time, stream.free_at);
  return time;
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

CUresult allocate(Call& call, uint64_t address, Block block) {
  spin_until(call.start + kAllocationCost);
  std::unique_lock lock(driver().mutex);
  if (block.kind == CUPTI_ACTIVITY_MEMORY_KIND_DEVICE) {
    if (driver().device_bytes + block.bytes > fake::kMemoryBytes) return call.result = CUDA_ERROR_OUT_OF_MEMORY;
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

CUresult wait(const Call& call, CUpti_ActivitySynchronizationType type, uint64_t until, uint32_t stream,
              uint32_t event) {
  spin_until(std::max(until, call.start) + kLaunchCost);
  report(CUpti_ActivitySynchronization2{CUPTI_ACTIVITY_KIND_SYNCHRONIZATION, type, call.start, fake::now(),
                                        call.correlation, id_of(driver().current), stream, event});
  return CUDA_SUCCESS;
}

template <class Value, class Given>
CUresult give(Value* out, Given value) {
  *out = static_cast<Value>(value);
  return CUDA_SUCCESS;
}

}  // namespace

void fake_cuda_listen(fake::Listener listener) { driver().listener = listener; }

void fake_cuda_dump(CUpti_ActivityKind kind) {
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
    memfd_create("/dev/nvidia-uvm", MFD_CLOEXEC);  // As near as a test gets to holding the driver's device file.
    const std::string path = fake::variable("CUDA_INJECTION64_PATH");
    void* library = path.empty() ? nullptr : dlopen(path.c_str(), RTLD_NOW);
    if (library != nullptr) reinterpret_cast<int (*)()>(dlsym(library, "InitializeInjection"))();
  });
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) {
  const Call call(CUPTI_DRIVER_TRACE_CBID_cuDriverGetVersion);
  return give(version, fake::setting("cuda_version", 13000));
}

CUresult cuDeviceGetCount(int* count) {
  return driver().started ? give(count, fake::setting("visible", fake::setting("gpus", 1)))
                          : CUDA_ERROR_NOT_INITIALIZED;
}
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice) { return give(bytes, fake::kMemoryBytes); }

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

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  const auto [entry, added] = driver().contexts.try_emplace(device, CUctx_st{static_cast<uint32_t>(device)});
  *context = &entry->second;
  if (!added) return CUDA_SUCCESS;
  entry->second.null_stream = add_stream(*context, CUPTI_ACTIVITY_STREAM_CREATE_FLAG_NULL);
  report_context(*context);
  publish_memory();
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  driver().current = context;
  return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule* module, const void*) {
  const Call call(CUPTI_DRIVER_TRACE_CBID_cuModuleLoadData);
  return give(module, nullptr);
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule, const char* name) {
  return give(function, new CUfunc_st{name});
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void** parameters,
                        void**) {
  static const bool blocking = fake::variable("CUDA_LAUNCH_BLOCKING") == "1";
  const Call call(CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel);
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

extern "C" CUresult cuProfilerStart() { return Call(CUPTI_DRIVER_TRACE_CBID_cuProfilerStart).result; }
extern "C" CUresult cuProfilerStop() { return Call(CUPTI_DRIVER_TRACE_CBID_cuProfilerStop).result; }

/// A graph's handle is its length in nanoseconds.
CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) {
  const Call call(CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch);
  enqueue(CUpti_ActivityGraphTrace2{.kind = CUPTI_ACTIVITY_KIND_GRAPH_TRACE, .graphId = 1}, call, stream,
          reinterpret_cast<uint64_t>(graph));
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  Call call(CUPTI_DRIVER_TRACE_CBID_cuMemAlloc_v2);
  *address = driver().next_address += 1ULL << 37U;
  return allocate(call, *address, {bytes, CUPTI_ACTIVITY_MEMORY_KIND_DEVICE});
}

CUresult cuMemFree(CUdeviceptr address) {
  Call call(CUPTI_DRIVER_TRACE_CBID_cuMemFree_v2);
  return release(call, address);
}

CUresult cuMemAllocHost(void** host, size_t bytes) {
  Call call(CUPTI_DRIVER_TRACE_CBID_cuMemAllocHost_v2);
  *host = std::malloc(bytes);
  return allocate(call, reinterpret_cast<uint64_t>(*host), {bytes, CUPTI_ACTIVITY_MEMORY_KIND_PINNED});
}

CUresult cuMemcpyHtoD(CUdeviceptr, const void* host, size_t bytes) {
  return copy(Call(CUPTI_DRIVER_TRACE_CBID_cuMemcpyHtoD_v2), true, host, bytes, nullptr, false);
}

CUresult cuMemcpyDtoH(void* host, CUdeviceptr, size_t bytes) {
  return copy(Call(CUPTI_DRIVER_TRACE_CBID_cuMemcpyDtoH_v2), false, host, bytes, nullptr, false);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr, const void* host, size_t bytes, CUstream stream) {
  return copy(Call(CUPTI_DRIVER_TRACE_CBID_cuMemcpyHtoDAsync_v2), true, host, bytes, stream, true);
}

CUresult cuMemcpyDtoHAsync(void* host, CUdeviceptr, size_t bytes, CUstream stream) {
  return copy(Call(CUPTI_DRIVER_TRACE_CBID_cuMemcpyDtoHAsync_v2), false, host, bytes, stream, true);
}

/// Directly, or with the setting `staged_peer_copies` out to the host and in again.
CUresult cuMemcpyPeerAsync(CUdeviceptr, CUcontext to, CUdeviceptr, CUcontext from, size_t bytes, CUstream) {
  const Call call(CUPTI_DRIVER_TRACE_CBID_cuMemcpyPeerAsync);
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

CUresult cuMemsetD8Async(CUdeviceptr, unsigned char, size_t bytes, CUstream stream) {
  const Call call(CUPTI_DRIVER_TRACE_CBID_cuMemsetD8Async);
  enqueue(
      CUpti_ActivityMemset4{
          .kind = CUPTI_ACTIVITY_KIND_MEMSET, .bytes = bytes, .memoryKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE},
      call, stream, 1000);
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  std::unique_lock lock(driver().mutex);
  *stream =
      add_stream(driver().current, flags == CU_STREAM_NON_BLOCKING ? CUPTI_ACTIVITY_STREAM_CREATE_FLAG_NON_BLOCKING
                                                                   : CUPTI_ACTIVITY_STREAM_CREATE_FLAG_DEFAULT);
  lock.unlock();
  report_stream(**stream);
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
  return wait(Call(CUPTI_DRIVER_TRACE_CBID_cuStreamSynchronize), CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_SYNCHRONIZE,
              stream_of(stream).free_at, stream_of(stream).id, kAbsent);
}

CUresult cuCtxSynchronize() {
  return wait(Call(CUPTI_DRIVER_TRACE_CBID_cuCtxSynchronize), CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_CONTEXT_SYNCHRONIZE,
              all_done_at(), kAbsent, kAbsent);
}

CUresult cuEventCreate(CUevent* event, unsigned) { return give(event, new CUevent_st{driver().next_event++}); }

CUresult cuEventRecord(CUevent event, CUstream stream) {
  const Call call(CUPTI_DRIVER_TRACE_CBID_cuEventRecord);
  event->done_at = stream_of(stream).free_at;
  report(CUpti_ActivityCudaEvent2{CUPTI_ACTIVITY_KIND_CUDA_EVENT, call.correlation, id_of(driver().current),
                                  stream_of(stream).id, event->id});
  return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event) {
  return wait(Call(CUPTI_DRIVER_TRACE_CBID_cuEventSynchronize), CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_EVENT_SYNCHRONIZE,
              event->done_at, kAbsent, event->id);
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  stream_of(stream).free_at = std::max(stream_of(stream).free_at, event->done_at);
  return wait(Call(CUPTI_DRIVER_TRACE_CBID_cuStreamWaitEvent), CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_WAIT_EVENT, 0,
              stream_of(stream).id, event->id);
}
