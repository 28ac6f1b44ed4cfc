// What the detector of a cause has to go on. It is shown each segment that has work, keeps running totals, and
// concludes from those once the recording has ended.
#pragma once

#include "analyze/account/census.hpp"
#include "analyze/account/sampled_idle.hpp"
#include "analyze/account/trace.hpp"
#include "analyze/thresholds.hpp"

namespace gpuwhy::causes {

/// One GPU in one segment, or only one phase of that.
struct Evidence {
  /// With a `phase`, `own_idle` is the part of the idle time that falls into it.
  Evidence(const Explained& source, const DeviceReport& report, const Idle& own_idle, Index phase = kNoIndex);

  const Device& device() const { return recording.devices[timeline.device]; }
  const Operation& operation(Index work) const { return *timeline.work[work].operation; }
  bool is_steady(Index work) const {
    return phases.work_starts.contains(operation(work).start) && concerns(phases.of_work[work]);
  }

  /// Of the steady time.
  double share(Nanos time) const { return ratio(time, steady_ns); }
  bool is_worth_a_replay(Nanos time) const { return share(time) >= limits::kNegligible; }

  /// Takes a cause's pieces out of the host's pauses, also those that kept no GPU idle.
  Fix::Shorten without_pauses(Cause cause) const;

  Interval as_recorded(Interval time) const;

  /// The stack of its operator, which for the backward pass is that of the forward one; or else that of its launch.
  StackId origin_of(Index work) const;

  const GpuGraph& graph;
  const Recording& recording;
  const Host& host;
  const KernelKinds& kernels;
  const Timeline& timeline;
  const Phases& phases;
  const Pauses& pauses;
  const Dependencies& dependencies;
  const Replay& replay;
  const Idle& idle;
  const LaunchLines& lines;
  const Tasks& tasks;
  const DeviceReport& so_far;  ///< Its samples, links and tenants, this segment included.
  Nanos steady_ns;
  Nanos startup_ns;                          ///< Of that, in all phases, the idle time that came only once.
  mutable std::vector<bool> score_matrices;  ///< Kept by `in_score_matrices`, which several detectors ask.

 private:
  bool concerns(Index phase) const {
    const PhaseKind kind = phases.outline.phases[phase].kind;
    return phase_ != kNoIndex ? phase == phase_ : kind != PhaseKind::checkpoint && kind != PhaseKind::compile;
  }

  Index phase_;
};

/// What a cause has cost, and where.
struct Blame {
  Nanos saved = 0;
  LineTally lines;
  Tally<ProcessId> processes;
  Histogram<Interval> instances;  ///< By length. The weighted median is the finding's example.
};

/// One GPU over the whole recording.
struct Accounts {
  const Device& device() const { return recording.devices[report.device]; }

  /// An empty one where there is none. For one phase it has that phase's steps and times, as shares of the whole.
  const TraceSummary& trace() const;

  /// Of the steady time.
  double share(double time) const { return ratio(time, trace().steady_ns); }

  /// With its saving, line and example.
  Finding finding(const Blame& blame, Statement evidence, Remedy remedy) const;

  /// With none of them.
  Finding finding(Statement evidence, Remedy remedy) const;

  /// For a remedy that may be a larger batch: adds `batch_factor`, or the flag `memory_is_full`.
  Remedy with_batch_room(Remedy remedy) const;

  /// Adds the figure `count`, and `per_step` where each step has one or more.
  Statement how_often(Statement statement, size_t count) const;

  const Recording& recording;  ///< With no events.
  const Census& census;
  const Diagnosis& diagnosis;  ///< With no findings.
  const DeviceReport& report;  ///< Empty for a cause of the whole program.
  const TraceSummary* of_phase = nullptr;
};

class Detector {
 public:
  virtual ~Detector() = default;
  virtual void add(const Evidence&) {}

  /// In place of `add`, for a GPU with no trace. False where the samples show nothing of the cause, or never can.
  virtual bool add_sampled(const SampledIdle&) { return false; }

  /// Is also asked about a GPU of which it has been shown nothing.
  virtual std::optional<Finding> conclude(const Accounts& accounts) const = 0;
};

/// A detector for each cause of causes.def that has one of that scope.
using Detectors = std::vector<std::pair<Cause, std::unique_ptr<Detector>>>;
enum class Scope : uint8_t { phase, gpu, program };
Detectors detectors_of(Scope scope);

/// Adds what says how the recording could have had a trace: the figure `pid` to capture, or the flag `switched_off`.
/// With neither, a notice tells what went wrong.
Statement with_way_to_trace(Statement statement, const Recording& recording);

/// The findings of those detectors, each with its cause.
std::vector<Finding> conclude(const Detectors& detectors, const Accounts& accounts);

}  // namespace gpuwhy::causes
