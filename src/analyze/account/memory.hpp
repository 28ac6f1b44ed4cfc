#pragma once

#include "analyze/account/exhaustion.hpp"
#include "analyze/account/tensors.hpp"
#include "analyze/diagnosis.hpp"
#include "analyze/structure/segment.hpp"

namespace gpuwhy {

/// Follows one process's memory on the GPUs: its peak, its course, and allocations that failed.
class MemoryAccount {
 public:
  explicit MemoryAccount(ProcessId process) : process_(process), tensors_(process) {}

  /// `rows` and `failed_calls` are the process's own in the segment. `steady` is its steady part so far, and may be
  /// empty.
  void add(const Segment& segment, std::span<const Allocation* const> rows, std::span<const Call* const> failed_calls,
           Interval steady);
  void report(const Recording& recording, const StackReader& stacks, Interval steady, ProcessReport& report);

 private:
  void advance(const Segment& segment, std::span<const Allocation* const>& rows, Nanos until);
  void consider_peak(Nanos time);
  void describe_peak();
  void explain_peak(const Recording& recording, ProcessReport& report) const;
  void find_pile(Interval steady);

  ProcessId process_;
  Ledger ledger_;
  size_t parts_begun_ = 0;  ///< Of the selection.

  uint64_t peak_ = 0;
  DeviceId peak_device_{};
  std::optional<Nanos> peak_time_;
  bool at_peak_ = false;  ///< Nothing has been released since, so the ledger still shows what it is made of.
  Ledger::ByLine peak_lines_;
  uint64_t largest_block_ = 0;

  std::vector<MemoryLevel> levels_;
  std::optional<Pile> pile_;
  ExhaustionAccount exhaustion_;
  TensorAccount tensors_;
};

}  // namespace gpuwhy
