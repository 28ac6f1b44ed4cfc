// Diagnosing a recording that is too long to hold, one stretch of time after another.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "analyze/diagnosis.hpp"
#include "analyze/job/summarizer.hpp"

namespace gpuwhy {

/// What lies around a stretch. Only the first has a start-up, and only the last a shut-down.
struct Surroundings {
  std::set<DeviceId> running;  ///< The GPUs that had work before it.
  bool goes_on = false;
};

Diagnosis diagnose(const Recording& recording, const Surroundings& surroundings);

/// Sorts verdicts into findings and notes.
void rank(std::vector<Finding> verdicts, Diagnosis& diagnosis);

class StretchedDiagnosis {
 public:
  explicit StretchedDiagnosis(size_t most_collectives = job::kUsualCollectives) : summarizer_(most_collectives) {}

  /// Diagnoses the events in `recording`, and leaves it only those that the next stretch builds on.
  void add(Recording& recording, Interval time, bool last);

  /// Leaves `recording` an even choice of the samples. The result has no sets of busy and idle times.
  Diagnosis finish(Recording& recording);

  /// Has seen every stretch. The findings on a job come from its summary, and not from `finish`.
  job::Summarizer& summarizer() { return summarizer_; }

  /// Drops the allocations that were freed, and the frees.
  static void keep_live_allocations(Recording& recording);

 private:
  struct Verdicts {
    Finding best;
    double best_weight = -1;
    double saved_ns = 0;
    Nanos present_ns = 0;
    std::map<FrameId, double> lines;
  };

  void carry_over(Recording& recording);
  void thin_samples(const Recording& recording, Interval time);
  void add_verdicts(const Diagnosis& part, Interval time);

  job::Summarizer summarizer_;
  Diagnosis whole_;
  Surroundings surroundings_;
  std::set<DeviceId> sampled_;  ///< The GPUs with a sample carried over.
  std::map<std::pair<DeviceId, Cause>, Verdicts> verdicts_;
  std::map<DeviceId, double> weights_;
  Nanos length_ = 0;
  std::vector<Sample> samples_;
  Nanos sample_spacing_ = kMillisecond;
  std::map<DeviceId, Nanos> sample_slots_;  ///< The time of each GPU's latest, in spacings.
};

}  // namespace gpuwhy
