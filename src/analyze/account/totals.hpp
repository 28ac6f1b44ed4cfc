// The counts and times of a GPU's kernels, copies and ranges.
#pragma once

#include <unordered_map>

#include "analyze/diagnosis.hpp"
#include "analyze/structure/timeline.hpp"

namespace gpuwhy {

/// How a segment's own collectives overlap other kernels.
struct Overlap {
  /// Of one process, or with none of all.
  explicit Overlap(const Timeline& timeline, ProcessId process = {});

  struct Run {
    Index work = 0;
    Interval time;  ///< Without what an earlier collective covers, so that none counts twice.
    Nanos hidden = 0;
  };

  std::vector<Run> collectives;
  IntervalSet kernels;  ///< The others. Empty where there is no collective.
  Nanos comm_ns = 0;
  Nanos hidden_ns = 0;
};

class TotalsAccount {
 public:
  void add(const Timeline& timeline, TraceSummary& trace);

  /// Fills in the tables.
  void report(TraceSummary& trace) const;

 private:
  struct Kernel : KernelTotal {
    Nanos longest = -1;
  };

  void add_ranges(const Timeline& timeline);

  std::map<uint64_t, Kernel> kernels_;
  std::map<std::pair<Direction, MemoryKind>, CopyTotal> copies_;
  std::map<StringId, RangeTotal> ranges_;
};

}  // namespace gpuwhy
