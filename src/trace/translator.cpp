#include "trace/translator.hpp"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "trace/driver.hpp"
#include "trace/system.hpp"

namespace gpuwhy::trace {
namespace {

template <class Record>
const Record& as(const CUpti_Activity& record) {
  return reinterpret_cast<const Record&>(record);
}

wire::Direction direction_of(uint8_t copy_kind) {
  switch (copy_kind) {
    case CUPTI_ACTIVITY_MEMCPY_KIND_HTOD:
    case CUPTI_ACTIVITY_MEMCPY_KIND_HTOA: return wire::Direction::to_device;
    case CUPTI_ACTIVITY_MEMCPY_KIND_DTOH:
    case CUPTI_ACTIVITY_MEMCPY_KIND_ATOH: return wire::Direction::to_host;
    case CUPTI_ACTIVITY_MEMCPY_KIND_ATOA:
    case CUPTI_ACTIVITY_MEMCPY_KIND_ATOD:
    case CUPTI_ACTIVITY_MEMCPY_KIND_DTOA:
    case CUPTI_ACTIVITY_MEMCPY_KIND_DTOD: return wire::Direction::on_device;
    case CUPTI_ACTIVITY_MEMCPY_KIND_HTOH: return wire::Direction::on_host;
    case CUPTI_ACTIVITY_MEMCPY_KIND_PTOP: return wire::Direction::peer;
    default: return wire::Direction::unknown;
  }
}

wire::StreamKind kind_of(CUpti_ActivityStreamFlag flag) {
  switch (flag) {
    case CUPTI_ACTIVITY_STREAM_CREATE_FLAG_DEFAULT: return wire::StreamKind::blocking;
    case CUPTI_ACTIVITY_STREAM_CREATE_FLAG_NON_BLOCKING: return wire::StreamKind::non_blocking;
    case CUPTI_ACTIVITY_STREAM_CREATE_FLAG_NULL: return wire::StreamKind::legacy_default;
    default: return wire::StreamKind::unknown;
  }
}

uint32_t count(int32_t value) { return static_cast<uint32_t>(value); }

}  // namespace

void Translator::translate(uint8_t* buffer, size_t size, bool of_window) {
  for (CUpti_Activity* record = nullptr; size > 0 && cupti_.next_record(buffer, size, &record);)
    dispatch(*record, of_window);
  const int64_t dropped = cupti_.take_dropped();
  if (dropped < 0 && !std::exchange(dropped_unknown_, true)) link_.post(wire::Loss{-1}, "dropped_records");
  dropped_ += std::max<int64_t>(dropped, 0);
}

void Translator::post_losses() {
  if (hole_.start <= hole_.end) link_.post(std::exchange(hole_, {INT64_MAX, INT64_MIN}));
  if (dropped_ > 0) link_.post(wire::Loss{std::exchange(dropped_, 0)}, "dropped_records");
  if (untimed_ > 0) link_.post(wire::Loss{std::exchange(untimed_, 0)}, "untimed_operations");
  if (unfinished_ > 0) link_.post(wire::Loss{std::exchange(unfinished_, 0)}, "unfinished_operations");
}

void Translator::dispatch(const CUpti_Activity& record, bool of_window) {
  switch (record.kind) {
    case CUPTI_ACTIVITY_KIND_KERNEL:
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL: kernel(as<CUpti_ActivityKernel9>(record)); break;
    case CUPTI_ACTIVITY_KIND_RUNTIME: call(as<CUpti_ActivityAPI>(record), CUPTI_CB_DOMAIN_RUNTIME_API); break;
    case CUPTI_ACTIVITY_KIND_DRIVER: call(as<CUpti_ActivityAPI>(record), CUPTI_CB_DOMAIN_DRIVER_API); break;
    case CUPTI_ACTIVITY_KIND_MEMCPY: copy(as<CUpti_ActivityMemcpy5>(record), wire::kAbsent); break;
    case CUPTI_ACTIVITY_KIND_MEMCPY2: {
      const auto& peer = as<CUpti_ActivityMemcpyPtoP4>(record);
      copy(peer, known_device(peer.dstDeviceId == peer.deviceId ? peer.srcDeviceId : peer.dstDeviceId));
      break;
    }
    case CUPTI_ACTIVITY_KIND_MEMSET: {
      const auto& memset = as<CUpti_ActivityMemset4>(record);
      operation(memset, {.bytes = memset.bytes,
                         .channel = memset.channelID,
                         .kind = wire::OperationKind::memset,
                         .destination = static_cast<uint8_t>(memset.memoryKind)});
      break;
    }
    case CUPTI_ACTIVITY_KIND_GRAPH_TRACE: {
      const auto& graph = as<CUpti_ActivityGraphTrace>(record);
      saw_whole_graph_ = true;
      // Programs that build a graph for each launch would otherwise fill the dictionary.
      constexpr uint32_t kMostNamedGraphs = 1U << 16U;
      const std::string name = graph.graphId < kMostNamedGraphs ? "graph " + std::to_string(graph.graphId) : "graph";
      operation(graph, {.name = name_id(name.c_str()), .kind = wire::OperationKind::graph});
      break;
    }
    case CUPTI_ACTIVITY_KIND_SYNCHRONIZATION: {
      const auto& sync = as<CUpti_ActivitySynchronization>(record);
      if (is_skipped(time(sync.start))) break;
      post_event(wire::Target{time(sync.start), sync.correlationId, sync.contextId, sync.streamId, sync.cudaEventId});
      break;
    }
    case CUPTI_ACTIVITY_KIND_CUDA_EVENT: {
      const auto& event = as<CUpti_ActivityCudaEvent>(record);
      if (!of_window) break;  // It has no time to go by.
      post_event(wire::Target{0, event.correlationId, event.contextId, event.streamId, event.eventId});
      break;
    }
    case CUPTI_ACTIVITY_KIND_CONTEXT: {
      const auto& context = as<CUpti_ActivityContext>(record);
      link_.post(wire::Context{context.contextId, known_device(context.deviceId), context.nullStreamId});
      break;
    }
    case CUPTI_ACTIVITY_KIND_STREAM: {
      const auto& stream = as<CUpti_ActivityStream>(record);
      link_.post(wire::Stream{stream.contextId, stream.streamId, kind_of(stream.flag)});
      break;
    }
    case CUPTI_ACTIVITY_KIND_MEMORY2: allocation(as<CUpti_ActivityMemory3>(record)); break;
    case CUPTI_ACTIVITY_KIND_OVERHEAD: overhead(as<CUpti_ActivityOverhead>(record)); break;
    default: break;
  }
}

template <class Message>
bool Translator::post_event(const Message& message) {
  if (link_.congested()) {
    ++dropped_;
    return false;
  }
  link_.post(message);
  return true;
}

template <class Record>
void Translator::operation(const Record& record, wire::Operation message) {
  ++operations_;
  if (record.start == 0 || record.end < record.start) {
    ++(record.start == 0 ? untimed_ : unfinished_);
    return;
  }
  message.start = time(record.start);
  message.end = message.start + static_cast<int64_t>(record.end - record.start);
  message.correlation = record.correlationId;
  message.device = known_device(record.deviceId);
  message.context = record.contextId;
  message.stream = record.streamId;
  if (!post_event(message)) hole_ = {std::min(hole_.start, message.start), std::max(hole_.end, message.end)};
}

template <class Record>
void Translator::copy(const Record& record, uint32_t peer) {
  operation(record, {.bytes = record.bytes,
                     .peer = peer,
                     .channel = record.channelID,
                     .kind = wire::OperationKind::copy,
                     .direction = direction_of(record.copyKind),
                     .source = record.srcKind,
                     .destination = record.dstKind});
}

void Translator::kernel(const CUpti_ActivityKernel9& record) {
  operation(record, {.name = name_id(record.name),
                     .channel = record.channelID,
                     .grid = {count(record.gridX), count(record.gridY), count(record.gridZ)},
                     .block = {count(record.blockX), count(record.blockY), count(record.blockZ)},
                     .registers = record.registersPerThread,
                     .static_shared_bytes = count(record.staticSharedMemory),
                     .dynamic_shared_bytes = count(record.dynamicSharedMemory),
                     .kind = wire::OperationKind::kernel});
}

void Translator::call(const CUpti_ActivityAPI& record, CUpti_CallbackDomain domain) {
  const auto [entry, added] = call_names_.try_emplace(static_cast<uint64_t>(domain) << 32U | record.cbid);
  if (added) {
    const char* name = cupti_.call_name(domain, record.cbid);
    entry->second = cupti_.wants_call(name) ? name_id(name) : wire::kAbsent;
  }
  static thread_local const auto own_thread = this_thread();
  heard_own_call_ |= record.threadId == own_thread;
  if (entry->second == wire::kAbsent || record.threadId == own_thread) return;
  if (record.start == 0 || record.end < record.start) return;  // Still in progress at a forced flush.
  calling_threads_.insert(record.threadId);
  const int64_t start = time(record.start);
  if (is_skipped(start) && record.returnValue == 0) return;
  post_event(wire::Call{start, start + static_cast<int64_t>(record.end - record.start), record.correlationId,
                        entry->second, record.threadId, record.returnValue});
}

void Translator::allocation(const CUpti_ActivityMemory3& record) {
  const bool pooled = record.memoryPoolConfig.memoryPoolType == CUPTI_ACTIVITY_MEMORY_POOL_TYPE_LOCAL;
  const bool on_host = record.memoryKind == CUPTI_ACTIVITY_MEMORY_KIND_PINNED ||
                       record.memoryKind == CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE;
  post_event(wire::Allocation{
      .time = time(record.timestamp),
      .address = record.address,
      .bytes = record.bytes,
      .pool_bytes = pooled ? static_cast<int64_t>(record.memoryPoolConfig.pool.size) : -1,
      .correlation = record.correlationId,
      .device = on_host ? wire::kAbsent : known_device(record.deviceId),
      .memory = record.memoryKind,
      .release = record.memoryOperationType == CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE ? 1U : 0U});
}

void Translator::overhead(const CUpti_ActivityOverhead& record) {
  wire::DelayKind kind = wire::DelayKind::tracer;
  switch (record.overheadKind) {
    case CUPTI_ACTIVITY_OVERHEAD_DRIVER_COMPILER: kind = wire::DelayKind::jit; break;
    case CUPTI_ACTIVITY_OVERHEAD_RUNTIME_TRIGGERED_MODULE_LOADING:
    case CUPTI_ACTIVITY_OVERHEAD_LAZY_FUNCTION_LOADING: kind = wire::DelayKind::loading; break;
    case CUPTI_ACTIVITY_OVERHEAD_COMMAND_BUFFER_FULL: kind = wire::DelayKind::queue_full; break;
    default: break;
  }
  if (record.start == 0 || record.end < record.start) return;
  const int64_t start = time(record.start);
  const uint32_t thread = record.objectKind == CUPTI_ACTIVITY_OBJECT_THREAD ? record.objectId.pt.threadId : 0;
  post_event(wire::Delay{start, start + static_cast<int64_t>(record.end - record.start), thread, kind});
}

uint32_t Translator::name_id(const char* name) {
  if (name == nullptr) return wire::kAbsent;
  // The address only saves hashing a long name: after a module is unloaded it can hold another.
  const NameEntry*& cached = names_by_address_[name];
  if (cached == nullptr || cached->first != name) {
    const auto [entry, added] = names_.try_emplace(name, static_cast<uint32_t>(names_.size()));
    if (added) link_.post(wire::Name{entry->second}, entry->first);
    cached = &*entry;
  }
  return cached->second;
}

uint32_t Translator::known_device(uint32_t ordinal) {
  if (ordinal != wire::kAbsent && devices_.insert(ordinal).second) describe_device(link_, ordinal);
  return ordinal;
}

}  // namespace gpuwhy::trace
