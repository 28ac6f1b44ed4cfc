#include "analyze/account/trace.hpp"

#include "analyze/account/idle_lines.hpp"
#include "analyze/thresholds.hpp"

namespace gpuwhy {
namespace {

/// Where CUPTI stays attached, over half of its cost to a launch-bound PyTorch step stays between windows.
constexpr double kCostWhileAttached = 0.6;

void add_idle(const Explained& recorded, TraceSummary& trace) {
  std::vector<Nanos> sums(all_causes().size());
  const Nanos from = recorded.graph.timeline.span.start;
  for (const IdlePiece& piece : recorded.idle.pieces)
    sums[static_cast<size_t>(piece.cause)] += Interval{from, kForever}.overlap(when(piece));
  for (size_t i = 0; i < sums.size(); ++i) {
    if (sums[i] > 0) trace.idle_ns[static_cast<Cause>(i)] += sums[i];
  }
}

void add_timeline(const Timeline& timeline, const Idle& idle, TraceSummary& trace) {
  const Interval time{timeline.under_way ? timeline.span.start : -kForever,
                      timeline.segment.is_last() ? kForever : timeline.span.end};
  for (const Interval part : timeline.traced)
    trace.traced.append({std::max(part.start, time.start), std::min(part.end, time.end)});
  for (const Interval part : timeline.busy)
    trace.busy.append({std::max(part.start, time.start), std::min(part.end, time.end)});
  trace.idle.insert(trace.idle.end(), idle.pieces.begin(), idle.pieces.end());
}

/// A kernel that is compiled or loaded once or twice in the loop, as for the first evaluation, is late start-up. Only
/// the whole recording tells how often that happens.
void count_compiling_as_startup(TraceSummary& trace) {
  for (auto* times : {&trace.idle_ns, &trace.steady_idle_ns}) {
    if (const auto compiling = times->extract(Cause::compile)) (*times)[Cause::startup] += compiling.mapped();
  }
  const auto relabel = [](auto& rows) {
    for (auto& row : rows) row.cause = row.cause == Cause::compile ? Cause::startup : row.cause;
  };
  relabel(trace.idle);
  relabel(trace.longest_gaps);
}

}  // namespace

Nanos cost_of_tracing_migrations(const GpuGraph& graph) {
  const Timeline& timeline = graph.timeline;
  if (!timeline.recording.fact(FactKey::trace)) return 0;
  const Interval steady = graph.phases.steady;
  const auto on_demand = [&](const Migration& row) { return !row.prefetch && row.device == timeline.device; };
  const Nanos cost =
      limits::kMigrationTracingCost * std::ranges::count_if(rows_in(timeline.recording.migrations, steady), on_demand);
  return std::min(cost, (timeline.gpu_faults.overlap(steady) + timeline.host_faults.overlap(steady)) / 2);
}

void TraceAccount::add_steady(const Explained& recorded, const Explained& judged, TraceSummary& trace) {
  const Timeline& timeline = judged.graph.timeline;
  const Interval steady = judged.graph.phases.steady;
  const Interval as_recorded = recorded.graph.phases.steady;
  if (trace.steady.length() == 0) trace.steady = as_recorded;
  if (as_recorded.length() > 0) trace.steady.end = as_recorded.end;
  trace.steady_ns += timeline.traced.overlap(steady);
  trace.steady_busy_ns += timeline.busy.overlap(steady);
  trace.steady_holes_ns += timeline.holes.overlap(steady);
  trace.queued_unknown_ns += judged.idle.queued_unknown_ns;
  const Nanos for_migrations = cost_of_tracing_migrations(judged.graph);
  trace.replayed_ns += judged.graph.replay.unfixed() - for_migrations;
  for (const CauseInfo& each : all_causes()) {
    if (judged.idle.steady(each.cause) > 0) trace.steady_idle_ns[each.cause] += judged.idle.steady(each.cause);
  }

  const Nanos for_graphs =
      std::max<Nanos>(recorded.graph.timeline.traced.overlap(as_recorded) - timeline.traced.overlap(steady), 0);
  trace.graph_tracing_ns += for_graphs;
  if (recorded.graph.untraced) estimated_.add(recorded.graph.untraced->moved.estimated, for_graphs);
  if (!timeline.recording.fact(FactKey::trace)) return;
  trace.tracer_ns = 0;
  added_by_tracing_ += for_migrations + (for_graphs > 0 ? for_graphs : recorded.graph.replay.added_by_tracing());
  const bool absent = timeline.recording.fact(FactKey::cupti_between, timeline.main_process) == "absent";
  cost_between_windows_ = absent ? 0 : kCostWhileAttached;
}

void TraceAccount::add(const Explained& recorded, const Explained& judged, bool keep_timeline, TraceSummary& trace) {
  const Timeline& timeline = recorded.graph.timeline;
  totals_.add(timeline, trace);
  add_idle(recorded, trace);
  add_steady(recorded, judged, trace);
  if (keep_timeline) add_timeline(timeline, recorded.idle, trace);
  keep_longest(trace.longest_gaps,
               longest_gaps(timeline, recorded.idle, recorded.graph.phases.steady, limits::kListed));
  phases_.add(recorded, judged, keep_timeline);
  stalls_.add(timeline, recorded.graph.phases, trace.steady);
  recorded.lines.add_gpu_time([&](Index i) { return timeline.owns(timeline.work[i]); }, lines_);
  processes_.add(timeline.main_process, timeline.work.size());
  trace.main_process = processes_.top();
}

void TraceAccount::finish(const Recording& recording, const PhaseSamples& samples, TraceSummary& trace) {
  totals_.report(trace);
  if (phases_.occasions(Cause::compile) < limits::kRecurring) {
    count_compiling_as_startup(trace);
    phases_.count_compiling_as_startup();
  }
  // What happens once in mid-run would not grow with the job.
  if (const auto once = trace.steady_idle_ns.extract(Cause::startup)) {
    trace.steady_ns -= once.mapped();
    trace.replayed_ns -= std::min(once.mapped(), trace.replayed_ns);
  }
  phases_.finish(recording, samples, trace);
  trace.stalls = stalls_.stalls();
  trace.gpu_ns_by_line = totals_of(lines_);
  trace.graph_tracing_estimated = estimated_.top();
  const double untraced = ratio(trace.untraced_ns, trace.steady_ns + trace.graph_tracing_ns);
  if (trace.tracer_ns)
    trace.tracer_ns = static_cast<double>(added_by_tracing_) * (1 + (cost_between_windows_ * untraced));
}

}  // namespace gpuwhy
