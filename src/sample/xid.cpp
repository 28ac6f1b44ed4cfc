#include "sample/xid.hpp"

#include <set>

namespace gpuwhy {

XidListener::XidListener(Nvml& nvml, const std::vector<Gpu>& gpus) : nvml_(nvml), gpus_(gpus) {
  if (NVML_CALL(nvml, nvmlEventSetCreate, &set_) != NVML_SUCCESS) set_ = nullptr;
  std::set<nvmlDevice_t> boards;
  for (const Gpu& gpu : gpus) {
    if (set_ == nullptr || !boards.insert(gpu.handle().board).second) continue;
    constexpr unsigned long long kXid = nvmlEventTypeXidCriticalError;
    listening_ |= NVML_CALL(nvml, nvmlDeviceRegisterEvents, gpu.handle().board, kXid, set_) == NVML_SUCCESS;
  }
}

XidListener::~XidListener() {
  if (set_ != nullptr) NVML_CALL(nvml_, nvmlEventSetFree, set_);
}

std::vector<XidListener::Heard> XidListener::take() {
  constexpr int kMostAtOnce = 64;  // A failing GPU raises them without end.
  constexpr unsigned long long kUnknownXid = 999;
  std::vector<Heard> heard;
  for (int count = 0; listening_ && count < kMostAtOnce; ++count) {
    nvmlEventData_t event{};
    if (NVML_CALL(nvml_, nvmlEventSetWait_v2, set_, &event, 0U) != NVML_SUCCESS) break;
    if (event.eventType != nvmlEventTypeXidCriticalError) continue;
    for (size_t i = 0; i < gpus_.size(); ++i) {
      const GpuHandle& gpu = gpus_[i].handle();
      const bool elsewhere =
          gpu.gpu_instance && event.gpuInstanceId != UINT32_MAX && event.gpuInstanceId != gpu.gpu_instance;
      if (gpu.board != event.device || elsewhere) continue;
      heard.push_back({i, event.eventData != kUnknownXid ? Reading(static_cast<double>(event.eventData)) : Reading()});
    }
  }
  return heard;
}

}  // namespace gpuwhy
