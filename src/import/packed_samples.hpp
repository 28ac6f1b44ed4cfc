#pragma once

#include <deque>
#include <string>
#include <vector>

#include "model/event_source.hpp"

namespace gpuwhy {

/// The samples of a log, compressed as in a recording's file. Unpacked, they would take three times the log's text.
class PackedSamples final : public EventSource {
 public:
  /// Its time and GPU count for nothing: only the whole log tells them.
  void add(const Sample& sample);

  /// Gives each sample its time, and its GPU as an index into the recording's devices.
  void finish(std::deque<Nanos> times, std::deque<uint16_t> devices, std::vector<ProcessSample> processes);

  void add_events(Interval time) override;
  void add_allocations(Interval /*time*/) override {}

 private:
  struct Batch {
    std::string chunk;
    size_t first = 0;
    size_t rows = 0;
    Interval time;
  };

  void pack();

  std::vector<Sample> unpacked_;
  std::vector<Batch> batches_;
  std::deque<Nanos> times_;
  std::deque<uint16_t> devices_;
  std::vector<ProcessSample> processes_;
};

}  // namespace gpuwhy
