#pragma once

#include <memory>

#include "analyze/job/summary.hpp"

namespace gpuwhy::job {

/// Summarizes a recording that comes a stretch at a time.
class Summarizer {
 public:
  /// Whole stretches are kept or dropped, so a member can have up to twice `most_collectives`.
  explicit Summarizer(size_t most_collectives);
  ~Summarizer();

  void add(const Recording& recording, const Diagnosis& stretch, Interval time);
  Summary finish(const Recording& recording, const Diagnosis& whole);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace gpuwhy::job
