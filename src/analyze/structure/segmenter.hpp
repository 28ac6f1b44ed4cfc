// Cuts a recording of any length into segments that each fit in memory.
//
// The cuts depend on the events alone, and never on the stretches in which those arrive, so every way of reading a file
// gives the same segments. A segment ends once its rows fill a budget of bytes. The first is a third larger, since the
// steps are found in it. It and one near the end of the recording end only if half as many rows again follow, so that a
// short recording is one segment, and the last is long enough to find the shut-down in. A segment's margins hold the
// nearest rows of each table, those that are still open at its start, and each GPU's latest work.
#pragma once

#include <functional>

#include "model/recording.hpp"

namespace gpuwhy {

class Segmenter {
 public:
  /// Takes the tables of events out of `events`, and may leave others there, whose memory is then used again.
  using Sink = std::function<void(Interval own, Recording& events)>;

  Segmenter(Interval extent, size_t segment_bytes, Sink sink)
      : extent_(extent), budget_(segment_bytes), sink_(std::move(sink)) {}

  /// Whether a recording would be one segment.
  static bool fits(const Recording& recording, size_t segment_bytes);

  /// Takes the events of a sorted recording, which follow those given before.
  void add(const Recording& stretch);
  void finish();

 private:
  bool cut();

  Interval extent_;
  size_t budget_;
  Sink sink_;
  Recording pending_;  ///< The next segment's leading margin, and all that has come since.
  Recording rest_;     ///< What is left of that after a cut.
  Nanos start_ = -kForever;
};

}  // namespace gpuwhy
