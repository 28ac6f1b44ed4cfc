#pragma once

#include <vector>

#include "model/recording.hpp"

namespace gpuwhy {

/// A recording of any length, whose events are brought into memory a stretch of time at once.
class EventSource {
 public:
  virtual ~EventSource() = default;

  /// All but the events, and those that have been added.
  Recording& recording() { return recording_; }

  /// The time of the first event.
  Nanos origin() const { return origin_; }

  /// The time of which there are all events.
  Interval extent() const { return extent_; }

  /// The times that divide the recording into stretches which each take some megabytes.
  const std::vector<Nanos>& divisions() const { return divisions_; }

  /// Adds the events that start in `time`, and sorts. Throws `Error`.
  virtual void add_events(Interval time) = 0;
  virtual void add_allocations(Interval time) = 0;

 protected:
  Recording recording_;
  Nanos origin_ = 0;
  Interval extent_{kForever, -kForever};
  std::vector<Nanos> divisions_;
};

}  // namespace gpuwhy
