// Running summaries of one GPU's samples, which must come in order of time.
#pragma once

#include <array>
#include <functional>

#include "analyze/account/sample_summary.hpp"

namespace gpuwhy {

/// Finds the times for which each reason held the clocks down. A reason is taken to hold from the sample that shows it
/// until the next. The driver's counters add what fell between two samples, though not where in their period it lay.
class ThrottleMeter {
 public:
  using Visit = std::function<void(const std::string& reason, Interval time)>;

  /// `follows` is false after a gap in the sampling.
  void add(const Sample& sample, bool follows, const Visit& visit);

 private:
  struct Counter {
    Nanos time = 0;
    Reading value;
    bool seen_since = false;
  };

  Nanos time_ = 0;
  Reading mask_;
  std::array<Counter, 3> counters_;
};

class SampleMeter {
 public:
  void add(const Sample& sample, bool follows);
  SampleSummary summary(const Recording& recording) const;

 private:
  void add_energy(const Sample& sample, Nanos step);

  SampleSummary summary_;  ///< With sums in place of means.
  ThrottleMeter throttle_;
  Nanos time_ = 0;
  Reading power_w_;
  std::array<std::pair<Nanos, Reading>, 2> energy_;  ///< The last two readings of the counter, the latest first.
  double integrated_j_ = 0;
  double unknown_power_s_ = 0;
};

}  // namespace gpuwhy
