#include "import/smi_gpus.hpp"

#include "model/limits.hpp"

namespace gpuwhy::smi {
namespace {

// Places in an identity.
constexpr size_t kUuid = 0;
constexpr size_t kName = 1;

}  // namespace

bool Gpu::is_identified() const {
  return device.index >= 0 || device.uuid != StringId::none || device.pci_bus != StringId::none ||
         serial != StringId::none;
}

Gpus::Identity Gpus::identity_of(const Gpu& gpu) {
  const auto number = [](StringId id) { return static_cast<uint32_t>(id); };
  const Device& device = gpu.device;
  return {number(device.uuid),    number(device.name), number(device.host),
          number(device.pci_bus), number(gpu.serial),  static_cast<uint32_t>(device.index + 1)};
}

uint16_t Gpus::find_or_add(const Gpu& gpu) {
  const Identity identity = identity_of(gpu);
  if (const auto found = seen_.find(identity); found != seen_.end()) return found->second;
  const auto is_same = [&](const Identity& other) {
    bool shared = false;
    for (size_t i = 0; i < identity.size(); ++i) {
      if (identity[i] == 0 || other[i] == 0) continue;
      // A new driver can spell the name differently.
      if (identity[i] != other[i] && (i != kName || identity[kUuid] == 0 || other[kUuid] == 0)) return false;
      shared = true;
    }
    return shared;
  };
  const auto place = static_cast<size_t>(std::ranges::find_if(identities_, is_same) - identities_.begin());
  if (place == gpus_.size()) {
    check_devices(gpus_.size() + 1);
    gpus_.push_back(gpu);
    identities_.push_back(identity);
  }
  for (size_t i = 0; i < identity.size(); ++i) {
    if (identities_[place][i] == 0) identities_[place][i] = identity[i];
  }
  return seen_[identity] = static_cast<uint16_t>(place);
}

}  // namespace gpuwhy::smi
