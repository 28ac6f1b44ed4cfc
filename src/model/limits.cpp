#include "model/limits.hpp"

#include "base/error.hpp"

namespace gpuwhy {

void check_limits(const Recording& recording, Interval extent) {
  constexpr size_t kMostDevices = 4096;
  if (recording.devices.size() > kMostDevices) throw Error("it has more than 4,096 GPUs");
  if (extent.length() > kTenYears) throw Error("its times span more than 10 years");
}

}  // namespace gpuwhy
