#include "analyze/causes/blame.hpp"
#include "base/text.hpp"

namespace gpuwhy::causes {
namespace {

class LaunchBound final : public Detector {
  void add(const Evidence& evidence) override {
    const Nanos idle = evidence.idle.steady(Cause::launch_bound);
    if (!evidence.is_worth_a_replay(idle)) return;
    blame_.saved += evidence.replay.saved(without_launch_costs(evidence.graph, evidence.idle));
    count_graph_nodes(evidence);
    follow_late_launches(evidence);
  }

  void count_graph_nodes(const Evidence& evidence) {
    StringId name{};
    bool launches_graph = false;
    for (Index i = 0; i < evidence.timeline.work.size(); ++i) {
      if (!evidence.is_steady(i)) continue;
      const Index call = evidence.timeline.work[i].call;
      const StringId own = call != kNoIndex ? evidence.timeline.calls[call]->name : StringId::none;
      if (std::exchange(name, own) != own) launches_graph = contains(evidence.recording.text(own), "GraphLaunch");
      ++operations_;
      in_graphs_ += launches_graph || evidence.operation(i).kind == OperationKind::graph ? 1 : 0;
    }
  }

  /// The line is where the host spends its time on the way to the launches that come late.
  void follow_late_launches(const Evidence& evidence) {
    const Timeline& timeline = evidence.timeline;
    const Host& host = evidence.host;
    std::vector<Nanos> durations;
    for (Index i = 0; i < timeline.work.size(); ++i) {
      const Index call = timeline.work[i].call;
      if (!evidence.is_steady(i) || evidence.dependencies.work[i].held_by != Reason::launch || call == kNoIndex)
        continue;
      const HostCall& at = timeline.calls[call];
      const Interval pause = timeline.pause_before(call);
      if (pause.length() >= evidence.pauses.long_pause()) continue;
      for (const Activity& activity : host.during(thread_of(at), {pause.start, at->end}))
        blame_.lines.add(host.stacks(), activity.stack);
      if (blame_.lines.empty()) launching_.add(host.stacks(), host.site_of(*at.call));
      durations.push_back(evidence.operation(i).duration());
      if (std::has_single_bit(++late_)) example_ = evidence.as_recorded({pause.start, evidence.operation(i).end});
    }
    const size_t count = durations.size();
    spacings_.add(evidence.pauses.usual_spacing(), count);
    durations_.add(median(std::move(durations)), count);
  }

  std::optional<Finding> conclude(const Accounts& accounts) const override {
    if (accounts.trace().idle_share(Cause::launch_bound) < limits::kNote || operations_ < limits::kFewestLaunches)
      return std::nullopt;
    Statement evidence("launch-bound");
    if (late_ >= limits::kRecurring)
      evidence.time("spacing", spacings_.median()).time("duration", durations_.median()).count("late", late_);
    Finding finding =
        accounts.finding(blame_, evidence, Remedy(in_graphs_ * 2 > operations_ ? "larger-graphs" : "use-graphs"));
    if (blame_.lines.empty()) finding.where = place_of(accounts.recording, launching_.top());
    finding.example = example_;
    return finding;
  }

  Blame blame_;
  LineTally launching_;  ///< For where no sample fell on the way.
  std::optional<Interval> example_;
  size_t operations_ = 0, in_graphs_ = 0, late_ = 0;
  Tally<Nanos> spacings_, durations_;  ///< The median of each segment.
};

}  // namespace

std::unique_ptr<Detector> launch_bound() { return std::make_unique<LaunchBound>(); }

}  // namespace gpuwhy::causes
