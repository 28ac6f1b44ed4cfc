#pragma once

#include "analyze/account/ledger.hpp"
#include "analyze/diagnosis.hpp"
#include "analyze/structure/segment.hpp"

namespace gpuwhy {

/// Follows one process's device memory: its peak, its growth, and allocations that failed.
class MemoryAccount {
 public:
  explicit MemoryAccount(ProcessId process) : process_(process) {}

  /// `rows` and `failures` are the process's own in the segment. `steady` is its steady part so far, and may be empty.
  void add(const Segment& segment, std::span<const Allocation* const> rows, std::span<const Call* const> failures,
           Interval steady);
  void report(const Recording& recording, Nanos origin, Interval steady, ProcessReport& report);

 private:
  void advance(const Segment& segment, std::span<const Allocation* const>& rows, Nanos until);
  void consider_peak(Nanos time);
  void describe_peak();
  void explain_peak(const Recording& recording, ProcessReport& report) const;
  void find_growth(const Recording& recording, Interval steady, ProcessReport& report) const;

  ProcessId process_;
  Ledger ledger_;
  size_t parts_begun_ = 0;  ///< Of the selection.

  uint64_t peak_ = 0;
  DeviceId peak_device_{};
  std::optional<Nanos> peak_time_;
  bool at_peak_ = false;  ///< Nothing has been released since, so the ledger still shows what it is made of.
  Ledger::ByLine peak_lines_;
  uint64_t largest_block_ = 0;

  std::vector<std::pair<Nanos, uint64_t>> history_;  ///< What was held, at the last change in each of equal slots.
  FrameId growing_line_{};

  uint64_t failures_ = 0;
  Call last_failure_;
  FrameId failure_line_{};
  uint64_t held_at_failure_ = 0;
};

/// Whether it is an allocation that found no memory.
bool ran_out_of_memory(const Call& call);

}  // namespace gpuwhy
