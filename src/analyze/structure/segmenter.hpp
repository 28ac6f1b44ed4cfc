// Cuts a recording of any length into segments that each fit in memory.
//
// The cuts depend on the events alone, and never on the stretches in which those arrive, so every way of reading a file
// gives the same segments. A segment ends once its rows fill a budget of bytes, if half as many again follow, so that
// the last is long enough to find the shut-down in. Its margins hold the nearest rows of each table, those that are
// still open at its start, and each GPU's latest work.
#pragma once

#include <functional>

#include "model/recording.hpp"

namespace gpuwhy {

class Segmenter {
 public:
  /// Fills the event tables of a recording with a segment and its margins.
  using Fill = std::function<void(Recording&)>;
  using Sink = std::function<void(Interval own, const Fill&)>;

  Segmenter(size_t segment_bytes, Sink sink) : budget_(segment_bytes), sink_(std::move(sink)) {}

  /// Whether a recording would be one segment.
  static bool fits(const Recording& recording, size_t segment_bytes);

  /// Takes the events of a sorted recording, which follow those given before.
  void add(const Recording& stretch);
  void finish();

 private:
  void cut();

  size_t budget_;
  Sink sink_;
  Recording pending_;  ///< The next segment's leading margin, and all that has come since.
  Nanos start_ = -kForever;
};

}  // namespace gpuwhy
