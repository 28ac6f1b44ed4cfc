#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "model/event_source.hpp"

namespace gpuwhy::format {

/// Whether `bytes` begin as a .gpuwhy file does.
bool is_recording(std::string_view bytes);

/// Reads every whole chunk into a sorted recording, as `read_stretches` does, and counts the others among its losses.
/// Throws `Error` for what is not a recording, or is one of a newer format.
Recording read(std::string_view bytes);

/// Reads a .gpuwhy file a stretch of time at once.
class Reader final : public EventSource {
 public:
  /// Is told of bytes that will not be needed again soon.
  using Release = std::function<void(std::string_view)>;

  /// Reads all but the events. Throws as `read` does.
  explicit Reader(std::string_view bytes, Release release = {});

  void add_events(Interval time) override { add(time, 0); }
  void add_allocations(Interval time) override;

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
  std::vector<Block> blocks_;
};

}  // namespace gpuwhy::format
