// What the fake driver, runtime and CUPTI know of each other.
#pragma once

#include <cupti_runtime_cbid.h>

#include <array>
#include <atomic>

#include "fake.hpp"

namespace fake {

/// The driver has its own numbers for the domains, and its own layout, in which only the site is where the real one is.
constexpr uint32_t kDriverDomain = 6, kRuntimeDomain = 7;
struct CallReport {
  std::array<uint8_t, 84> unused;
  CUpti_ApiCallbackSite site;
  CUpti_CallbackData data;
};
using Callback = void(const void* user, uint32_t domain, CUpti_CallbackId id, const CallReport* report);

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
  bool entry_reported_ = false;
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
