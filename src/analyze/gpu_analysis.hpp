#pragma once

#include "analyze/account/busy.hpp"
#include "analyze/account/links.hpp"
#include "analyze/account/samples.hpp"
#include "analyze/account/sparkline.hpp"
#include "analyze/account/tenants.hpp"
#include "analyze/causes/by_phase.hpp"
#include "analyze/causes/by_samples.hpp"

namespace gpuwhy {

/// The accounts and the detectors of one GPU.
class GpuAnalysis {
 public:
  explicit GpuAnalysis(DeviceId device) : report_{.device = device}, links_(device), tenants_(device) {}

  DeviceId device() const { return report_.device; }
  const TenantAccount& tenants() const { return tenants_; }

  /// Takes a segment's samples. `graph` is null where the GPU has had no work.
  void add_samples(const Segment& segment, const GpuGraph* graph);

  /// Then its work. Returns the account of its idle time.
  std::unique_ptr<Explained> add_work(const GpuGraph& graph, bool keep_timeline);

  /// Once, after the last segment.
  DeviceReport finish(const Recording& recording, const Census& census);
  std::vector<Finding> conclude(const causes::Accounts& accounts) const;

  /// Gives the phases of `outline` this GPU's busy time and steps.
  void describe(const Outline& outline, std::vector<Phase>& phases) const;
  bool is_sampled_by_phase() const { return !phase_samples_.empty(); }

 private:
  /// Made only for a GPU with work, since a log can have thousands of others.
  struct Traced {
    Traced(const Segment& segment, DeviceId device)
        : stacks(segment.outlines->stacks), book(segment.recording, *stacks, device) {}

    std::shared_ptr<const StackReader> stacks;
    TaskBook book;
    TraceAccount account;
    BusyAccount busy;
    causes::Detectors detectors = causes::detectors_of(causes::Scope::gpu);
    causes::PhaseDetectors by_phase;
    SampleMeter steady_samples;
  };

  void judge_by_samples(const Segment& segment, Interval held);
  void update_report(const Recording& recording);

  DeviceReport report_;
  SampleMeter samples_;
  SampleMeter held_samples_;
  PhaseSamples phase_samples_;
  std::optional<Nanos> steady_start_;
  std::optional<Sparkline> sparkline_;
  LinkAccount links_;
  TenantAccount tenants_;
  causes::SampleDetectors by_samples_;
  std::unique_ptr<Traced> traced_;
};

}  // namespace gpuwhy
