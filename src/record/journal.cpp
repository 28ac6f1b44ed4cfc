#include "record/journal.hpp"

#include "base/error.hpp"
#include "format/chunk.hpp"
#include "model/schema.hpp"

namespace gpuwhy {

DeviceId Journal::Entry::device(const DeviceDescription& description) {
  const StringId uuid = string(description.uuid);
  const StringId pci_bus = string(description.pci_bus);
  DeviceId id{};
  for (const DeviceId known : recording.devices.ids()) {
    const Device& device = recording.devices[known];
    const bool both_listed = device.index >= 0 && description.device.index >= 0;
    const bool whole = device.mig_instance < 0 && description.device.mig_instance < 0;
    const bool same = same_uuid(recording.text(device.uuid), description.uuid) ||
                      (whole && pci_bus != StringId::none && device.pci_bus == pci_bus);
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
  update.near_cpus = string(description.near_cpus);
  Columns<Device>::each([&](const char*, auto member, Coding) {
    const auto unknown = Device{}.*member;
    if (!(update.*member == unknown) && (from_nvml || device.*member == unknown)) device.*member = update.*member;
  });
  return id;
}

void Journal::write_to(Fd file, std::optional<uint64_t> max_bytes) {
  file_ = RecordingFile(std::move(file));
  max_bytes_ = max_bytes;
}

Journal::Journal(Fd file, std::optional<uint64_t> max_bytes) : origin_(monotonic_ns()) {
  write_to(std::move(file), max_bytes);
  recording_.anchors.push_back({origin_, wall_clock_ns()});
}

void Journal::flush(const std::function<void(const Recording&)>& look) {
  std::unique_lock lock(mutex_);
  if (look) look(recording_);
  if (!file_) {
    const auto clear = [](uint32_t, const char*, auto& rows) { rows.clear(); };
    for_each_remark_table(recording_, clear);
    for_each_event_table(recording_, clear);
    return;
  }
  recording_.anchors.push_back({monotonic_ns(), wall_clock_ns()});
  const std::string bytes = encoder_.drain(recording_);
  lock.unlock();
  write(bytes);
  file_.follow();
  // The file and its shorter copy must fit together. Where the names alone overflow, they are not copied each time.
  if (max_bytes_ && failure_.empty() && size_ > std::max(*max_bytes_ / 2, trimmed_size_ / 4 * 5))
    make_room(*max_bytes_ / 3);
}

// The copy takes the file's place in one step, so that a reader or a crash finds one or the other, whole.
void Journal::make_room(uint64_t kept_bytes) {
  try {
    file_.replace([&](int copy) { trimmed_size_ = size_ = write_newest(copy, kept_bytes); });
  } catch (const Error& error) {
    failure_ = error.what();
  }
}

uint64_t Journal::write_newest(int copy, uint64_t kept_bytes) {
  uint64_t size = 0;
  const auto put = [&](std::string_view bytes) {
    size += bytes.size();
    if (!write_all(copy, bytes)) throw Error(errno_text());
  };
  const MappedFile old(file_.path());
  const std::string dictionaries = format::all_dictionaries(open().recording);
  put(format::file_header() + dictionaries);
  const format::Trimmed trimmed =
      format::trim(old.bytes(), kept_bytes - std::min(kept_bytes, 2 * dictionaries.size()), put);
  put(dictionaries);

  std::unique_lock lock(mutex_);
  kept_from_ = std::max(kept_from_, trimmed.kept_from - origin_);
  recording_.add_fact(FactKey::kept_from, std::to_string(kept_from_));
  if (!trimmed.all_allocations) recording_.add_loss(LossKind::discarded_allocations, {});
  const std::string bytes = encoder_.drain(recording_);
  lock.unlock();
  put(bytes);
  return size;
}

void Journal::close() {
  max_bytes_.reset();  // The file is at most half full, and nothing follows that needs room.
  flush();
  write(encoder_.finish());
  try {
    file_.close();
  } catch (const Error& error) {
    if (failure_.empty()) failure_ = error.what();
  }
}

void Journal::write(std::string_view bytes) {
  size_ += bytes.size();
  if (file_ && failure_.empty() && !file_.write(bytes)) failure_ = errno_text();
}

}  // namespace gpuwhy
