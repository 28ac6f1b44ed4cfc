#pragma once

#include "analyze/account/launch_lines.hpp"
#include "analyze/account/stalls.hpp"
#include "analyze/account/steps.hpp"
#include "analyze/account/totals.hpp"

namespace gpuwhy {

/// One GPU in one segment, with its idle time explained.
struct Explained {
  Explained(const GpuGraph& source, bool shared)
      : graph(source), idle(attribute_idle(source, shared)), lines(source.timeline) {}

  const GpuGraph& graph;
  Idle idle;
  LaunchLines lines;
};

/// What tracing them added to the steady part.
Nanos cost_of_tracing_migrations(const GpuGraph& graph);

/// Accounts for all of a GPU's traced time.
class TraceAccount {
 public:
  /// The steady figures are those of `judged`, which is `recorded` without what tracing added to CUDA graphs. The
  /// timeline stays as it was recorded.
  void add(const Explained& recorded, const Explained& judged, bool keep_timeline, TraceSummary& trace);
  void finish(TraceSummary& trace) const;

  const StallAccount& stalls() const { return stalls_; }

 private:
  void add_steady(const Explained& recorded, const Explained& judged, TraceSummary& trace);

  TotalsAccount totals_;
  StepAccount steps_;
  StallAccount stalls_;
  LineTally lines_;
  Tally<ProcessId> processes_;
  Nanos added_by_tracing_ = 0;
  double cost_between_windows_ = 0;
  Tally<bool> estimated_;
};

}  // namespace gpuwhy
