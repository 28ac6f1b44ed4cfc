#include "analyze/hardware.hpp"

#include "analyze/statistics.hpp"
#include "analyze/thresholds.hpp"
#include "base/text.hpp"

namespace gpuwhy {
namespace {

/// Whether one of the words of a GPU's name is among `models`: "T400" in "NVIDIA T400 4GB", but not "H20" in "H200".
bool is_model(std::string_view name, std::initializer_list<std::string_view> models) {
  return std::ranges::find_first_of(models, split(name, " -")) != models.end();
}

}  // namespace

Reading pcie_capacity(Reading generation, Reading width) {
  constexpr double kLaneBytesPerSecond[] = {0.25e9, 0.5e9, 0.985e9, 1.969e9, 3.938e9, 7.563e9};
  if (!generation || *generation < 1 || *generation > std::size(kLaneBytesPerSecond) || width.value_or(0) <= 0)
    return {};
  return kLaneBytesPerSecond[static_cast<size_t>(*generation) - 1] * *width;
}

double pinned_copy_rate(const Recording& recording, DeviceId device, Direction direction) {
  constexpr double kLargeBytes = 4 << 20;
  std::vector<double> seen;
  for (const Operation& operation : recording.operations) {
    const bool pinned = operation.source == MemoryKind::pinned || operation.destination == MemoryKind::pinned;
    if (operation.device == device && operation.direction == direction && pinned &&
        operation.bytes.value_or(0) >= kLargeBytes) {
      seen.push_back(ratio(*operation.bytes * kSecond, operation.duration()));
    }
  }
  if (const double rate = median(seen); rate > 0) return rate;

  const Device& gpu = recording.devices[device];
  const double age = gpu.compute_capability.value_or(0);
  const Reading usual = pcie_capacity(age >= 9 ? 5 : age >= 8 ? 4 : 3, 16);
  return pcie_capacity(gpu.max_pcie_generation, gpu.max_pcie_width).value_or(*usual) * limits::kLinkEfficiency;
}

// Each speed-up is four fifths or less of the ratio of the data sheet's peaks: dense products that add in FP32, over
// plain FP32. On an H100, whose peaks give 7.4, TF32 measures 7. GPUs of one compute capability differ, since NVIDIA
// sells the same chip with its tensor cores slowed or switched off.
std::optional<TensorCores> tensor_cores(const Recording& recording, DeviceId device) {
  const double capability = recording.devices[device].compute_capability.value_or(0);
  const std::string& name = recording.text(recording.devices[device].name);
  if (capability < 7) return std::nullopt;
  if (capability < 8) {
    const bool lacks = contains_any(name, {"GTX 16", "MX4", "MX5"}) ||
                       is_model(name, {"T400", "T500", "T550", "T600", "T1000", "T1200", "T2000", "30HX"});
    if (lacks) return std::nullopt;
    return TensorCores{.speedup = contains(name, "GeForce") ? 3.0 : 5.0};  // Half precision: 4 and 8.
  }
  if (is_model(name, {"H20"})) return TensorCores{1.3, true, true};  // TF32: 1.7.
  if (capability == 8.0 || (capability >= 9 && capability < 11))
    return TensorCores{7, true, true};  // TF32: 7.4 or more.
  const bool halved = contains(name, "GeForce") || is_model(name, {"A10G", "L20", "L40", "GB10"});
  return TensorCores{.speedup = halved ? 1.6 : 3.0, .bf16 = true};  // Half precision: 2 and 4.
}

}  // namespace gpuwhy
