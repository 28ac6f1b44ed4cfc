#pragma once

#include <vector>

#include "model/recording.hpp"

namespace gpuwhy {

/// The driver moves pages of managed memory when a processor touches them. Some tools list these moves among the
/// copies, but they are in no stream and follow no launch, so they are neither the program's work nor its steps.
class Migrations {
 public:
  void add(Interval time, Reading bytes);

  /// A time in which a kernel waited for pages.
  void add_fault(Interval time) { times_.push_back(time); }

  /// Adds a notice on them, and the fact `paging` where they hold up the kernels of `recording`.
  void describe(Recording& recording) const;

 private:
  std::vector<Interval> times_;
  uint64_t count_ = 0;
  Reading bytes_ = 0;
};

}  // namespace gpuwhy
