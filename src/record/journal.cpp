#include "record/journal.hpp"

#include "base/error.hpp"
#include "model/schema.hpp"

namespace gpuwhy {

DeviceId Journal::Entry::device(const DeviceDescription& description) {
  const StringId uuid = string(description.uuid);
  const StringId pci_bus = string(description.pci_bus);
  DeviceId id{};
  for (const DeviceId known : recording.devices.ids()) {
    const Device& device = recording.devices[known];
    const bool both_listed = device.index >= 0 && description.device.index >= 0;
    const bool same =
        (uuid != StringId::none && device.uuid == uuid) || (pci_bus != StringId::none && device.pci_bus == pci_bus);
    if (same && !both_listed) id = known;
  }
  if (id == DeviceId::none) id = recording.devices.add({.host = string(host_name())});

  // NVML, which alone knows the index, has the last word; the tracer only fills in.
  const bool from_nvml = description.device.index >= 0;
  Device& device = recording.devices.edit(id);
  Device update = description.device;
  update.name = string(description.name);
  update.uuid = uuid;
  update.pci_bus = pci_bus;
  Columns<Device>::each([&](const char*, auto member, Coding) {
    const auto unknown = Device{}.*member;
    if (!(update.*member == unknown) && (from_nvml || device.*member == unknown)) device.*member = update.*member;
  });
  return id;
}

void Journal::flush() {
  std::unique_lock lock(mutex_);
  recording_.anchors.push_back({monotonic_ns(), wall_clock_ns()});
  const std::string bytes = encoder_.drain(recording_);
  lock.unlock();
  write(bytes);
}

void Journal::close() {
  flush();
  write(encoder_.finish());
  file_ = Fd();
}

void Journal::write(const std::string& bytes) {
  if (failure_.empty() && !write_all(file_.get(), bytes)) failure_ = errno_text();
}

}  // namespace gpuwhy
