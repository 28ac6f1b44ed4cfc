#pragma once

#include <mutex>
#include <string>

#include "base/os.hpp"
#include "format/writer.hpp"
#include "model/interner.hpp"
#include "model/recording.hpp"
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
    /// The address joins a MIG instance, which has a UUID of its own, to its GPU.
    DeviceId device(const DeviceDescription& description);

   private:
    std::scoped_lock<std::mutex> lock_;
  };

  explicit Journal(Fd file) : file_(std::move(file)) {}

  Entry open() { return Entry(*this); }

  /// Appends to the file what has gathered. For one thread.
  void flush();

  /// Flushes, and ends the file.
  void close();

  /// Why writing failed, if it did. Events are discarded from then on.
  const std::string& failure() const { return failure_; }

 private:
  void write(const std::string& bytes);

  std::mutex mutex_;
  Recording recording_;
  Interner interner_{recording_};
  format::Encoder encoder_;
  Fd file_;
  std::string failure_;
};

}  // namespace gpuwhy
