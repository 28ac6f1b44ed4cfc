// The host's causes for a GPU that has no trace. Their own detectors give the lines and the remedies, and the bounds of
// `SampledIdle` say which of them are certain enough to be named.
#pragma once

#include "analyze/causes/detector.hpp"

namespace gpuwhy::causes {

class SampleDetectors {
 public:
  void add(const SampledIdle& sampled);
  void conclude(const Accounts& accounts, std::vector<Finding>& findings) const;

 private:
  Detectors detectors_;
  std::map<Cause, SampledIdle::Bounds> bounds_;
  double judged_ns_ = 0;
  double idle_ns_ = 0;
  ProcessId process_{};
};

}  // namespace gpuwhy::causes
