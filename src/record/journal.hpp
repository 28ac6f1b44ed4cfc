#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <string>

#include "base/os.hpp"
#include "format/writer.hpp"
#include "model/interner.hpp"
#include "model/recording.hpp"
#include "record/recording_file.hpp"
#include "sample/gpu.hpp"

namespace gpuwhy {

/// The recording as it grows: every dictionary, and the events that are not yet in the file. Shared by threads.
class Journal {
 public:
  /// Sole access, for as long as it lives.
  class Entry {
   public:
    explicit Entry(Journal& journal)
        : recording(journal.recording_), intern(journal.interner_), lock_(journal.mutex_) {}

    Recording& recording;
    Interner& intern;

    StringId string(std::string_view text) { return recording.strings.intern(text); }

    /// The device with that UUID or PCI address, new or not, with what `description` adds to it.
    /// A MIG instance shares its address with others, and is known by its UUID alone.
    DeviceId device(const DeviceDescription& description);

   private:
    std::scoped_lock<std::mutex> lock_;
  };

  /// With `max_bytes`, the oldest events make room for the newest. With no file, what is flushed is dropped.
  explicit Journal(Fd file, std::optional<uint64_t> max_bytes = {});

  Nanos origin() const { return origin_; }
  const RecordingFile& file() const { return file_; }

  /// For a journal that began with no file, before its first flush.
  void write_to(Fd file, std::optional<uint64_t> max_bytes);

  Entry open() { return Entry(*this); }

  /// Appends to the file what has gathered. `look` sees it first. For one thread.
  void flush(const std::function<void(const Recording&)>& look = {});

  /// Flushes, and ends and syncs the file.
  void close();

  /// Why writing failed, if it did. Events are discarded from then on.
  const std::string& failure() const { return failure_; }

 private:
  void write(std::string_view bytes);
  void make_room(uint64_t kept_bytes);
  uint64_t write_newest(int copy, uint64_t kept_bytes);

  std::mutex mutex_;
  Recording recording_;
  Interner interner_{recording_};
  format::Encoder encoder_;
  RecordingFile file_;
  std::optional<uint64_t> max_bytes_;
  uint64_t size_ = 0;
  uint64_t trimmed_size_ = 0;
  Nanos origin_;
  Nanos kept_from_ = 0;
  std::string failure_;
};

}  // namespace gpuwhy
