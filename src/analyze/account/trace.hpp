#pragma once

#include "analyze/account/phases.hpp"
#include "analyze/account/stalls.hpp"
#include "analyze/account/totals.hpp"

namespace gpuwhy {

/// What tracing them added to the steady part.
Nanos cost_of_tracing_migrations(const GpuGraph& graph);

/// Accounts for all of a GPU's traced time.
class TraceAccount {
 public:
  /// The steady figures are those of `judged`, which is `recorded` without what tracing added to CUDA graphs. The
  /// timeline stays as it was recorded.
  void add(const Explained& recorded, const Explained& judged, bool keep_timeline, TraceSummary& trace);
  void finish(const Recording& recording, const PhaseSamples& samples, TraceSummary& trace);

  const StallAccount& stalls() const { return stalls_; }
  const PhaseAccount& phases() const { return phases_; }

 private:
  void add_steady(const Explained& recorded, const Explained& judged, TraceSummary& trace);

  TotalsAccount totals_;
  PhaseAccount phases_;
  StallAccount stalls_;
  LineTally lines_;
  Tally<ProcessId> processes_;
  Nanos added_by_tracing_ = 0;
  double cost_between_windows_ = 0;
  Tally<bool> estimated_;
};

}  // namespace gpuwhy
