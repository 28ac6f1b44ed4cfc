#include "analyze/causes/blame.hpp"
#include "base/text.hpp"

namespace gpuwhy::causes {
namespace {

bool in_steps(const Evidence& evidence, Index call) {
  const Phases& phases = evidence.phases;
  return phases.gpu.openers[phases.at(evidence.timeline.calls[call]->start)].by != Opener::By::nothing;
}

/// Counts how often each place compiles: in how many steps, or with no steps, how many times.
class Recurrence {
 public:
  void add(const Evidence& evidence, Index call, FrameId line = {}) {
    const HostCall& at = evidence.timeline.calls[call];
    const std::vector<StepStart>& steps = evidence.phases.steps;
    const auto next = std::ranges::upper_bound(steps, at->start, {}, &StepStart::start);
    const Nanos occasion = !in_steps(evidence, call) ? at->start : next == steps.begin() ? open_step_ : next[-1].start;
    auto& [count, last] = places_[{thread_of(at), line}];
    if (count == 0 || last != occasion) most_ = std::max(most_, ++count);
    last = occasion;
  }

  void end_segment(const Evidence& evidence) {
    if (!evidence.phases.steps.empty()) open_step_ = evidence.phases.steps.back().start;
  }

  bool recurs() const { return most_ >= limits::kRecurring; }

 private:
  std::map<std::pair<Host::Thread, FrameId>, std::pair<size_t, Nanos>> places_;
  size_t most_ = 0;
  Nanos open_step_ = -kForever;  ///< The start of the step that goes on into the next segment.
};

class Compile final : public Detector {
  void add(const Evidence& evidence) override {
    // Loading what was compiled happens inside calls, and so does tuning.
    if (calls_.add(evidence)) {
      add_calls(evidence);
      pauses_.add(evidence, without_compiling(evidence),
                  [&](const HostPiece& piece, Nanos idle) { add_pause(evidence, piece, idle); });
    }
    recurrence_.end_segment(evidence);
  }

  // It compiles anew only once the thread has been seen back in the program.
  bool add_sampled(const SampledIdle& sampled) override {
    for (const auto& [activity, cause, idle] : sampled.pieces) {
      if (cause == Cause::startup || cause == Cause::cpu_starved || activity->stack == StackId::none) continue;
      sampled_episodes_ += !std::exchange(was_compiling_, cause == Cause::compile) && was_compiling_ ? 1 : 0;
    }
    return pauses_.add(sampled);
  }

  static Fix without_compiling(const Evidence& evidence) {
    const Timeline& timeline = evidence.timeline;
    const auto tunes = [&evidence](Index call) { return evidence.pauses.planning().tunes(call); };
    const auto candidates = [&, tunes](Index work, Nanos time) {
      return tunes(timeline.work[work].call) && evidence.is_steady(work) ? 0 : time;
    };
    return {.pause =
                [&, tunes, others = evidence.without_pauses(Cause::compile)](Index call, Nanos pause) {
                  const bool within =
                      tunes(call) && tunes(timeline.calls[call].trigger) && pause < evidence.pauses.long_pause();
                  return within ? 0 : others(call, pause);
                },
            .cost =
                [&, tunes](Index call, Nanos cost) {
                  const bool loads =
                      evidence.idle.calls[call].cause == Cause::compile || timeline.calls[call]->kind == CallKind::load;
                  return loads || tunes(call) ? 0 : cost;
                },
            .duration = candidates,
            .lag = candidates,
            .stops_waiting = tunes};
  }

  void add_pause(const Evidence& evidence, const HostPiece& piece, Nanos idle) {
    const Planning& planning = evidence.pauses.planning();
    const StackReader& stacks = evidence.host.stacks();
    const bool planned = stacks.purpose(piece.stack) != Role::compiling && planning.planned_from(piece.call) < kForever;
    by_library_.add(planned, idle);
    if (const Index kernel = planned ? planning.kernel_after(piece.call) : kNoIndex; kernel != kNoIndex)
      kernels_.add(evidence.operation(kernel).name, idle);
    // What follows a load up to its launch is the same plan.
    const Index before = evidence.timeline.calls[piece.call].previous;
    if (!planned || planning.planned_from(before) == kForever)
      recurrence_.add(evidence, piece.call, stacks.where(piece.stack));
  }

  void add_calls(const Evidence& evidence) {
    const Timeline& timeline = evidence.timeline;
    const Planning& planning = evidence.pauses.planning();
    for (Index call = 0; call < timeline.calls.size(); ++call) {
      const HostCall& at = timeline.calls[call];
      const bool blamed = evidence.idle.calls[call].cause == Cause::compile && evidence.phases.steady.contains(at->end);
      if (!planning.tunes(call)) {
        if (blamed && planning.planned_from(call) == kForever && !loads_lazily(evidence, call))
          recurrence_.add(evidence, call);
        continue;
      }
      if (at.work == kNoIndex || !evidence.is_steady(at.work)) continue;
      const Operation& candidate = evidence.operation(at.work);
      ++trial_kernels_;
      trial_ns_ += candidate.duration();
      if (evidence.host.stacks().purpose(at->stack) == Role::compiling) continue;
      by_library_.add(true, candidate.duration());
      kernels_.add(candidate.name, candidate.duration());
      if (in_steps(evidence, call)) recurrence_.add(evidence, call);
    }
  }

  /// The runtime loads each of the program's kernels on its first use.
  static bool loads_lazily(const Evidence& evidence, Index call) {
    const Index kernel = evidence.pauses.planning().kernel_after(call);
    if (kernel == kNoIndex || contains(evidence.recording.text(evidence.timeline.calls[call]->name), "ModuleLoad"))
      return false;
    const auto& first_runs = evidence.timeline.segment.outlines->first_runs;
    const auto first = first_runs.find(kind_of(evidence.operation(kernel)));
    return first != first_runs.end() &&
           first->second >= evidence.as_recorded(when(*evidence.timeline.calls[call].call)).start;
  }

  /// Whether a notable part of the planning was for kernels with that word in their names.
  bool plans_for(const Accounts& accounts, std::string_view word) const {
    double time = 0;
    for (const auto& [name, weight] : kernels_) time += contains(accounts.recording.text(name), word) ? weight : 0;
    return ratio(time, kernels_.total()) >= limits::kFinding;
  }

  std::optional<Finding> conclude(const Accounts& accounts) const override {
    if (!pauses_.matters(accounts) || !(recurrence_.recurs() || sampled_episodes_ >= limits::kRecurring))
      return std::nullopt;
    const bool in_pauses = pauses_.instances.count() > 0 || pauses_.is_sampled();
    Blame blame = in_pauses ? Blame(pauses_) : Blame(calls_);
    blame.saved = pauses_.saved;
    if (by_library_.top()) {
      Statement evidence = pauses_.describe(accounts, "compile.plans");
      if (trial_kernels_ > 0) evidence.count("trial_kernels", trial_kernels_).time("trials", trial_ns_);
      return accounts.finding(blame, evidence,
                              Remedy("pad-shapes")
                                  .flag("tunes", trial_kernels_ > 0)
                                  .flag("cudnn", plans_for(accounts, "cudnn"))
                                  .flag("attention", plans_for(accounts, "sdpa")));
    }
    const Statement evidence =
        in_pauses
            ? pauses_.describe(accounts, "compile")
            : accounts.how_often(Statement("compile.loading").text("call", calls_.name(accounts)), calls_.count());
    return accounts.finding(blame, evidence, Remedy("stabilize-shapes"));
  }

  PauseBlame pauses_{Cause::compile};
  CallsBlame calls_{Cause::compile};
  Recurrence recurrence_;
  size_t sampled_episodes_ = 0;
  bool was_compiling_ = false;
  Tally<bool> by_library_;   ///< Whether the time goes to a library's plans, or else to a compiler.
  Tally<StringId> kernels_;  ///< That the plans were for.
  size_t trial_kernels_ = 0;
  Nanos trial_ns_ = 0;
};

}  // namespace

std::unique_ptr<Detector> compile() { return std::make_unique<Compile>(); }

}  // namespace gpuwhy::causes
