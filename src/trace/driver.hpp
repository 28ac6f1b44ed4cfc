// The tracer's own calls of the CUDA driver that the program has loaded. None of them makes a context.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <optional>

#include "trace/system.hpp"

namespace gpuwhy::trace {

/// Null where no driver is loaded, or it has no such function.
void* driver_function(const char* name);

template <class Function, class... Arguments>
CUresult call_driver(Function* function, Arguments... arguments) {
  const OwnCalls own;
  return function != nullptr ? function(arguments...) : CUDA_ERROR_NOT_SUPPORTED;
}

/// The driver's functions, by the names that it exports.
struct Driver {
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define BIND(member, name) decltype(&name) member = reinterpret_cast<decltype(&name)>(driver_function(#name))
  BIND(init, cuInit);
  BIND(device_count, cuDeviceGetCount);
  BIND(device, cuDeviceGet);
  BIND(device_attribute, cuDeviceGetAttribute);
  BIND(device_memory, cuDeviceTotalMem_v2);
  BIND(device_uuid, cuDeviceGetUuid_v2);
  BIND(device_name, cuDeviceGetName);
  BIND(primary_state, cuDevicePrimaryCtxGetState);
  BIND(retain_primary, cuDevicePrimaryCtxRetain);
  BIND(release_primary, cuDevicePrimaryCtxRelease_v2);
  BIND(current_context, cuCtxGetCurrent);
  BIND(current_device, cuCtxGetDevice);
  BIND(push_context, cuCtxPushCurrent_v2);
  BIND(pop_context, cuCtxPopCurrent_v2);
  BIND(record_context, cuCtxRecordEvent);  ///< From CUDA 12.5.
  BIND(create_event, cuEventCreate);
  BIND(destroy_event, cuEventDestroy_v2);
  BIND(record_event, cuEventRecord);
  BIND(query_event, cuEventQuery);
  BIND(is_capturing, cuStreamIsCapturing);
  BIND(exchange_capture_mode, cuThreadExchangeStreamCaptureMode);
  BIND(allocate_managed, cuMemAllocManaged);
  BIND(memory_info, cuMemGetInfo_v2);
  BIND(free, cuMemFree_v2);
  BIND(pointer_attributes, cuPointerGetAttributes);
  BIND(pool_attribute, cuMemPoolGetAttribute);
  BIND(handle_properties, cuMemGetAllocationPropertiesFromHandle);
#undef BIND
  // The headers rename this one to a version that drivers before CUDA 12.8 lack.
  decltype(&cuEventElapsedTime) elapsed_time =
      reinterpret_cast<decltype(&cuEventElapsedTime)>(driver_function("cuEventElapsedTime"));
};

/// Calls a member of `Driver`. True on success.
template <class Member, class... Arguments>
bool ask(Member Driver::* function, Arguments... arguments) {
  return call_driver(the<Driver>().*function, arguments...) == CUDA_SUCCESS;
}

/// While one lives, this thread can query events without spoiling a capture that another thread has begun.
class RelaxedCapture {
 public:
  RelaxedCapture() { ask(&Driver::exchange_capture_mode, &mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { ask(&Driver::exchange_capture_mode, &mode_); }

 private:
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

/// The ordinal of the GPU whose memory that is.
std::optional<uint32_t> device_holding(uint64_t address);

/// 13000 for CUDA 13.0; 0 where no driver is loaded.
int driver_version();

/// Posts what the driver knows of a device, once in a session, and returns `ordinal`. Not for use inside cuInit.
uint32_t announce_device(uint32_t ordinal);
void forget_devices();

}  // namespace gpuwhy::trace
