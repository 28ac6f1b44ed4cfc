// The calls of CUDA's APIs that the analysis knows, which are also those that the tracer records.
// All of it is inline, since the tracer links none of gpuwhy's libraries.
#pragma once

#include "base/text.hpp"
#include "model/events.hpp"

namespace gpuwhy {

/// "cudaMemcpyAsync" from "cudaMemcpyAsync_ptsz_v7000".
inline std::string_view plain_call_name(std::string_view cupti_name) {
  if (cupti_name.starts_with("__cuda")) cupti_name.remove_prefix(2);
  return cupti_name.substr(0, cupti_name.find('_', 1));
}

/// What a runtime or driver API call does, from its plain name.
inline CallKind classify_call(std::string_view name) {
  if (!name.starts_with("cu") && !name.starts_with("hip")) return CallKind::other;
  name.remove_prefix(name.starts_with("cuda") ? 4 : name.starts_with("cu") ? 2 : 3);
  const bool async = contains(name, "Async");
  if (starts_with_any(name, {"LaunchHostFunc", "StreamAddCallback"})) return CallKind::host_function;
  if (starts_with_any(name, {"Launch", "GraphLaunch", "ModuleLaunch", "ExtModuleLaunch"})) return CallKind::launch;
  if (name.starts_with("Memcpy")) return async ? CallKind::copy_async : CallKind::copy;
  if (name.starts_with("Memset")) return CallKind::memset;
  if (starts_with_any(name, {"DeviceSynchronize", "ThreadSynchronize", "CtxSynchronize", "ExecutionCtxSynchronize"}))
    return CallKind::sync_device;
  if (name == "StreamSynchronize") return CallKind::sync_stream;
  if (name == "EventSynchronize") return CallKind::sync_event;
  if (name.starts_with("EventRecord") || name.ends_with("CtxRecordEvent")) return CallKind::event_record;
  if (name == "StreamWaitEvent" || name.ends_with("CtxWaitEvent")) return CallKind::stream_wait;
  if (starts_with_any(name, {"Malloc", "MemAlloc", "HostAlloc", "MemHostAlloc", "HostRegister", "MemHostRegister",
                             "MemCreate", "MemMap", "MemSetAccess"})) {
    return async ? CallKind::allocate_async : CallKind::allocate;
  }
  if (starts_with_any(name, {"Free", "MemFree", "HostUnregister", "MemHostUnregister", "MemUnmap", "MemRelease"})) {
    return async ? CallKind::free_async : CallKind::free;
  }
  if (starts_with_any(name, {"ModuleLoad", "LibraryLoad", "GraphInstantiate"})) return CallKind::load;
  return CallKind::other;
}

constexpr bool is_synchronize(CallKind kind) {
  return kind == CallKind::sync_device || kind == CallKind::sync_stream || kind == CallKind::sync_event;
}

/// Whether it can return only once earlier work has ended. An asynchronous copy does so if it is to pageable memory.
constexpr bool may_wait_for_gpu(CallKind kind) {
  return is_synchronize(kind) || kind == CallKind::copy || kind == CallKind::copy_async || kind == CallKind::free;
}

}  // namespace gpuwhy
