#include "record/journal.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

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
  file_ = std::move(file);
  path_ = read_link(fmt::format("/proc/self/fd/{}", file_.get())).value_or("");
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
  // The file and its shorter copy must fit together. Where the names alone overflow, they are not copied each time.
  if (max_bytes_ && failure_.empty() && size_ > std::max(*max_bytes_ / 2, trimmed_size_ / 4 * 5))
    make_room(*max_bytes_ / 3);
}

// The copy takes the file's place in one step, so that a reader or a crash finds one or the other, whole.
void Journal::make_room(uint64_t kept_bytes) {
  std::string copy = path_ + ".XXXXXX";
  try {
    struct stat status{};
    if (fstat(file_.get(), &status) != 0 || !S_ISREG(status.st_mode)) throw Error("--max-size needs a plain file");
    const MappedFile old(path_);
    file_ = Fd(mkostemp(copy.data(), O_CLOEXEC));
    if (!file_ || fchmod(file_.get(), status.st_mode & ACCESSPERMS) != 0) throw system_error("cannot create " + copy);
    size_ = 0;
    const std::string dictionaries = format::all_dictionaries(open().recording);
    write(format::file_header() + dictionaries);
    const format::Trimmed trimmed =
        format::trim(old.bytes(), kept_bytes - std::min(kept_bytes, 2 * dictionaries.size()),
                     [&](std::string_view chunk) { write(chunk); });
    write(dictionaries);

    std::unique_lock lock(mutex_);
    kept_from_ = std::max(kept_from_, trimmed.kept_from - origin_);
    recording_.add_fact(format::kKeptFrom, std::to_string(kept_from_));
    if (!trimmed.all_allocations) recording_.add_loss("discarded_allocations", {});
    const std::string bytes = encoder_.drain(recording_);
    lock.unlock();
    write(bytes);
    trimmed_size_ = size_;
    if (failure_.empty() && std::rename(copy.c_str(), path_.c_str()) != 0)
      throw system_error("cannot replace " + path_);
  } catch (const Error& error) {
    failure_ = error.what();
  }
  if (!failure_.empty()) unlink(copy.c_str());
}

void Journal::close() {
  max_bytes_.reset();  // The file is at most half full, and nothing follows that needs room.
  flush();
  write(encoder_.finish());
  file_ = Fd();
}

void Journal::write(std::string_view bytes) {
  size_ += bytes.size();
  if (file_ && failure_.empty() && !write_all(file_.get(), bytes)) failure_ = errno_text();
}

}  // namespace gpuwhy
