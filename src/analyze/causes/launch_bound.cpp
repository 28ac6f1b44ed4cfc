#include "analyze/causes/blame.hpp"
#include "base/text.hpp"

namespace gpuwhy::causes {
namespace {

/// A few operations around each launch of a graph only fill its inputs and take its outputs.
constexpr size_t kCopiesForGraph = 3;

class LaunchBound final : public Detector {
  void add(const Evidence& evidence) override {
    const Nanos idle = evidence.idle.steady(Cause::launch_bound);
    if (!evidence.is_worth_a_replay(idle)) return;
    blame_.saved += evidence.replay.saved(without_launch_costs(evidence.graph, evidence.idle));
    count_launches(evidence);
    follow_late_launches(evidence);
  }

  void count_launches(const Evidence& evidence) {
    const Timeline& timeline = evidence.timeline;
    StringId name{};
    bool launches_graph = false;
    std::vector<Index> graphs, others;
    for (Index i = 0; i < timeline.work.size(); ++i) {
      if (!evidence.is_steady(i)) continue;
      ++operations_;
      const Index call = timeline.work[i].call;
      if (call == kNoIndex || timeline.calls[call].work != i) continue;
      const StringId own = timeline.calls[call]->name;
      if (std::exchange(name, own) != own) launches_graph = contains(evidence.recording.text(own), "GraphLaunch");
      (launches_graph || evidence.operation(i).kind == OperationKind::graph ? graphs : others).push_back(call);
    }
    graph_launches_ += graphs.size();
    other_launches_ += others.size();
    if (!graphs.empty()) follow_launches_outside(evidence, graphs, others);
  }

  /// Each of them takes the host's lead away, though it is the graph that then comes late. The line that launches the
  /// graph also copies its inputs, which no graph can do for it.
  void follow_launches_outside(const Evidence& evidence, std::span<const Index> graphs, std::span<const Index> others) {
    const Timeline& timeline = evidence.timeline;
    const Host& host = evidence.host;
    LineTally graph_lines;
    for (const Index call : graphs) host.blame(*timeline.calls[call].call, 1, graph_lines);
    const auto add = [&](StackId stack, double time) {
      if (graph_lines.share(host.stacks().where(stack)) < limits::kFinding) outside_.add(host.stacks(), stack, time);
    };
    for (const Index call : others) {
      const HostCall& at = timeline.calls[call];
      const Interval pause = timeline.pause_before(call);
      if (pause.length() >= evidence.pauses.long_pause()) continue;
      const Interval way{pause.start, std::min(at->end, at->start + limits::kHeldUp)};
      if (const StackId site = host.site_of(*at.call); site != StackId::none) {
        add(site, static_cast<double>(way.length()));
        continue;
      }
      for (const Activity& activity : host.during(thread_of(at), way)) add(activity.stack, kUsualSamplePeriod);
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
    const bool has_graphs = graph_launches_ >= limits::kRecurring;
    if (has_graphs && other_launches_ > kCopiesForGraph * graph_launches_) {
      Finding finding = accounts.finding({.saved = blame_.saved, .lines = outside_},
                                         Statement("launch-bound.outside-graph")
                                             .count("outside", std::round(ratio(other_launches_, graph_launches_)))
                                             .time("spacing", known_when(!spacings_.empty(), spacings_.median())),
                                         Remedy("graph-the-rest"));
      finding.example = example_;
      return finding;
    }
    Statement evidence("launch-bound");
    if (late_ >= limits::kRecurring)
      evidence.time("spacing", spacings_.median()).time("duration", durations_.median()).count("late", late_);
    Finding finding =
        accounts.finding(blame_, evidence,
                         accounts.with_batch_room(
                             Remedy(has_graphs || graph_launches_ > other_launches_ ? "larger-graphs" : "use-graphs")));
    if (blame_.lines.empty()) finding.where = place_of(accounts.recording, launching_.top());
    finding.example = example_;
    return finding;
  }

  Blame blame_;
  LineTally launching_;  ///< For where no sample fell on the way.
  LineTally outside_;    ///< Of the launches beside a graph.
  std::optional<Interval> example_;
  size_t operations_ = 0, graph_launches_ = 0, other_launches_ = 0, late_ = 0;
  Tally<Nanos> spacings_, durations_;  ///< The median of each segment.
};

}  // namespace

std::unique_ptr<Detector> launch_bound() { return std::make_unique<LaunchBound>(); }

}  // namespace gpuwhy::causes
