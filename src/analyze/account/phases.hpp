// What one GPU did in each phase.
#pragma once

#include "analyze/account/steps.hpp"

namespace gpuwhy {

class PhaseSamples;

class PhaseAccount {
 public:
  struct Part {
    /// Its steps, and its steady times by cause. The steady time that those are shares of is that of all phases.
    TraceSummary trace;
    Nanos traced_ns = 0;    ///< Of its steady time.
    Nanos untraced_ns = 0;  ///< The rest of that, between windows.
    Nanos own_work_ns = 0;  ///< Of the steady work that it launched.
    Nanos busy_ns = 0;      ///< In all its traced time, as recorded.
  };

  void add(const Explained& recorded, const Explained& judged, bool keep_starts);

  /// In how many steps the GPU idled for that cause.
  size_t occasions(Cause cause) const;
  void count_compiling_as_startup();

  /// Takes the steady figures from `whole`, and gives it the steps of the phase that has them and takes most time.
  void finish(const Recording& recording, const PhaseSamples& samples, TraceSummary& whole);

  const Outline& outline() const { return *outline_; }
  const std::vector<Part>& parts() const { return parts_; }

  /// Gives the outline's phases their traced figures.
  void describe(std::vector<Phase>& phases) const;

  /// Of all steady phases, between windows too.
  Nanos steady_ns() const;

 private:
  void add_idle(const Explained& judged);

  std::shared_ptr<const Outline> outline_;
  std::optional<IntervalSet> between_;  ///< Its windows.
  std::vector<Part> parts_;
  std::vector<StepAccount> steps_;
  size_t steps_begun_ = 0;
  size_t gaps_ = 0;
  Nanos gap_end_ = 0;
  std::vector<size_t> last_occasion_;  ///< For each cause, the step in which it last kept the GPU idle.
};

/// The sampled utilization in the time of each phase that was not traced.
class PhaseSamples {
 public:
  void add(const Segment& segment, DeviceId device);
  bool empty() const { return sums_.empty(); }

  /// Adds the busy time between windows.
  void add_untraced(const Outline& outline, std::vector<Phase>& phases) const;

  /// Lengthens the median step of a phase that ran more slowly between its windows than in them.
  void correct(Index phase, Steps& steps) const;

 private:
  struct Sum {
    double percent = 0;
    size_t count = 0;
    size_t traced_count = 0;
    Tally<double> in_all, in_windows;  ///< Each utilization, weighted by itself and so by the steps that ran at it.
  };
  std::vector<Sum> sums_;
};

}  // namespace gpuwhy
