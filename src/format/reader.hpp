#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "model/recording.hpp"

namespace gpuwhy::format {

/// Whether `bytes` begin as a .gpuwhy file does.
bool is_recording(std::string_view bytes);

/// Reads every whole chunk into a sorted recording, and counts the others among its losses.
/// Throws `Error` for what is not a recording, or is one of a newer format.
Recording read(std::string_view bytes);

/// Reads a recording of any length, a stretch of time at once.
class Reader {
 public:
  /// Is told of bytes that will not be needed again soon.
  using Release = std::function<void(std::string_view)>;

  /// Reads all but the events. Throws as `read` does.
  explicit Reader(std::string_view bytes, Release release = {});

  Recording& recording() { return recording_; }

  /// The time of the first event.
  Nanos origin() const { return origin_; }

  /// The time of which the file has all events.
  Interval extent() const { return extent_; }

  /// The times that divide the recording into stretches which each take a few tens of megabytes.
  const std::vector<Nanos>& divisions() const { return divisions_; }

  /// Adds the events that start in `time`, and sorts.
  void add_events(Interval time) { add(time, 0); }
  void add_allocations(Interval time);

 private:
  /// A run of chunks.
  struct Block {
    std::string_view bytes;
    Interval time{kForever, -kForever};
  };

  void survey(std::string_view chunks);
  void add(Interval time, uint32_t only_kind);
  void count_damage(uint64_t chunks);

  Release release_;
  Recording recording_;
  std::vector<Block> blocks_;
  std::vector<Nanos> divisions_;
  Interval extent_{kForever, -kForever};
  Nanos origin_ = 0;
};

}  // namespace gpuwhy::format
