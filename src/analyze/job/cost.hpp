// What a job used of its GPUs, and what its findings lost of that.
#pragma once

#include "analyze/job/job.hpp"

namespace gpuwhy::job {

struct Cost {
  Reading gpu_ns;
  Reading energy_j;  ///< That time, at each GPU's mean power.
};

class Bill {
 public:
  explicit Bill(const Job& job);

  size_t gpus() const { return gpus_.size(); }
  Cost used() const;
  Cost lost_to(const Finding& finding) const;

  /// Savings do not add up, so this is the costliest cause's, with that of a stall.
  Cost lost() const;

 private:
  const Job& job_;
  std::map<std::string, const Gpu*> gpus_;  ///< Each once, though several ranks may have recorded it.
};

}  // namespace gpuwhy::job
