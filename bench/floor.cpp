// The least that tracing can cost: asks CUPTI for the records that a diagnosis needs, and throws them away.
// overhead.py builds it, and injects it as gpuwhy's tracer is.
#include <cupti_activity.h>
#include <cupti_callbacks.h>

#include <cstdlib>
#include <cstring>

namespace {

constexpr size_t kBufferSize = 512U << 10U;

void CUPTIAPI lend(uint8_t** buffer, size_t* size, size_t* most_records) {
  *buffer = static_cast<uint8_t*>(std::malloc(kBufferSize));
  *size = kBufferSize;
  *most_records = 0;
}

void CUPTIAPI discard(CUcontext, uint32_t, uint8_t* buffer, size_t, size_t) { std::free(buffer); }

bool is_needed(CUpti_CallbackDomain domain, uint32_t id) {
  const char* name = nullptr;
  if (cuptiGetCallbackName(domain, id, &name) != CUPTI_SUCCESS || name == nullptr) return false;
  return std::strstr(name, "Launch") != nullptr || std::strstr(name, "Memcpy") != nullptr ||
         std::strstr(name, "Synchronize") != nullptr;
}

}  // namespace

extern "C" int InitializeInjection() {  // NOLINT(readability-identifier-naming)
  cuptiActivityRegisterCallbacks(lend, discard);
  cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
  cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMCPY);
  cuptiActivityEnable(CUPTI_ACTIVITY_KIND_GRAPH_TRACE);
  constexpr uint32_t kIdLimit = 2048;
  for (uint32_t id = 1; id < kIdLimit; ++id) {
    if (is_needed(CUPTI_CB_DOMAIN_RUNTIME_API, id)) cuptiActivityEnableRuntimeApi(id, 1);
    if (is_needed(CUPTI_CB_DOMAIN_DRIVER_API, id)) cuptiActivityEnableDriverApi(id, 1);
  }
  return 1;
}
