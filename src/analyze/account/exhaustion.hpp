#pragma once

#include "analyze/account/ledger.hpp"
#include "analyze/memory.hpp"
#include "analyze/structure/segment.hpp"

namespace gpuwhy {

/// Few allocations last long enough for a sample. Where one has no stack of its own, the next sample tells its line.
FrameId line_of_call(const Host& host, const Call& call);

/// A request that failed, and its line.
struct Refused {
  MemoryFailure failure;
  FrameId where{};
};

/// Those of one process that start in the segment, in order of time. A file may have them only as failed calls.
std::vector<Refused> refusals_in(const Segment& segment, ProcessId process, std::span<const Call* const> failed_calls);

/// Tells where a process ran out of memory from where its allocator only emptied its cache and tried again.
class ExhaustionAccount {
 public:
  /// `ledger` has the driver's allocations until then. `has_looped` says that the steady part has begun.
  void add(const Segment& segment, const Refused& refused, const Ledger& ledger, bool has_looped);
  void note_allocation(Nanos time, FrameId line);
  std::optional<Exhaustion> report(const Recording& recording, bool hears_errors) const;

 private:
  std::optional<Exhaustion> of_framework_;
  std::optional<Exhaustion> of_driver_;
  std::optional<Exhaustion> may_be_retried_;
};

}  // namespace gpuwhy
