// What the fake driver, runtime and CUPTI know of each other.
#pragma once

#include <cupti_runtime_cbid.h>

#include <array>
#include <atomic>

#include "fake.hpp"

namespace fake {

using Callback = void(const void* user, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                      const CUpti_CallbackData* data);

/// The driver's view of CUPTI, while that is running.
struct Tool {
  /// Gets each activity record, and the time at which it is complete.
  void (*record)(const CUpti_Activity* record, size_t size, uint64_t complete);
  Callback* call;
  bool (*records)(CUpti_ActivityKind kind);
  void (*note_managed_allocation)();
};

/// One call of either API, which is reported as it begins and ends. A call inside another shares its correlation id.
class Call {
 public:
  Call(CUpti_CallbackDomain domain, CUpti_CallbackId id, const char* name, void* first, void* second);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call();

  uint64_t start = now();
  uint32_t correlation = 0;
  CUresult result = CUDA_SUCCESS;

 private:
  void report(CUpti_ApiCallbackSite site);

  CUpti_CallbackDomain domain_;
  CUpti_CallbackId id_;
  const char* name_;
  std::array<void*, 2> parameters_;
};

/// Starts CUPTI, or with null finalizes it. Both wait for the GPU and block launches meanwhile, spoil any capture, and
/// abort where another thread is inside the driver. False where another copy of CUPTI has ever run.
bool set_tool(const Tool* tool);

/// Tells the tool again of the contexts or streams that exist.
void dump(CUpti_ActivityKind kind);

/// Makes the next launch of every graph fail.
void spoil_graphs();

uint32_t stream_id(CUstream stream);

}  // namespace fake
