// Choosing and keeping the parts of a long recording that are worth looking at.
#pragma once

#include <vector>

#include "analyze/diagnosis.hpp"

namespace gpuwhy {

/// The most telling first: the findings' instances, the longest gaps, and the start and middle of the steady parts.
std::vector<Nanos> telling_times(const Diagnosis& diagnosis, Interval extent);

/// Gives the result of a `StretchedDiagnosis` the events, steps, and busy and idle times of some stretches. Its totals
/// stay whole, and each GPU's `traced` then covers only those stretches.
class Excerpts {
 public:
  Excerpts(Recording& recording, Diagnosis& diagnosis);

  /// Takes the events out of `stretch`, which has the same dictionaries. Stretches must come in order.
  void add(Recording& stretch, Interval time, bool first, bool last);

 private:
  Recording& recording_;
  Diagnosis& diagnosis_;
};

}  // namespace gpuwhy
