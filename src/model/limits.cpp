#include "model/limits.hpp"

namespace gpuwhy {

void check_devices(size_t count) {
  constexpr size_t kMostDevices = 4096;
  if (count > kMostDevices) throw TooLarge("it has more than 4,096 GPUs");
}

void check_length(Nanos length) {
  if (length > kTenYears) throw TooLarge("its times span more than 10 years");
}

void check_limits(const Recording& recording, Interval extent) {
  check_devices(recording.devices.size());
  check_length(extent.length());
}

}  // namespace gpuwhy
