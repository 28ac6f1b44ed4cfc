#include "analyze/causes/blame.hpp"
#include "analyze/causes/handovers.hpp"

namespace gpuwhy::causes {
namespace {

struct RuleInfo {
  const char* evidence;
  const char* remedy;
  bool is_fault = false;  ///< The others are no fault, or are another cause's, and are only explained.
};

RuleInfo about(Rule rule) {
  switch (rule) {
    case Rule::default_stream: return {"streams.default-stream", "avoid-default-stream", true};
    case Rule::event: return {"streams.event", "wait-for-fewer-events", true};
    case Rule::sync: return {"streams.sync", "sync-after-all-streams", true};
    case Rule::allocation: return {"streams.allocation", "allocate-in-stream", true};
    case Rule::queue: return {"streams.queue", "more-connections", true};
    case Rule::pageable: return {"streams.pageable", "pin-memory"};
    case Rule::blocking_launch: return {"streams.blocking-launch", "unset-launch-blocking"};
    case Rule::copy_engine: return {"streams.copy-engine", "overlap-other-work"};
    case Rule::full: return {"streams.full", "none"};
    default: return {"streams.late", "queue-sooner"};
  }
}

class StreamsSerialized final : public Detector {
  void add(const Evidence& evidence) override {
    const Handovers handovers(evidence);
    rules_.merge(handovers.rules());
    for (const auto& [call, rule] : handovers.calls()) {
      const Call& at = *evidence.timeline.calls[call].call;
      names_[rule].add(at.name);
      evidence.host.blame(at, static_cast<double>(at.duration()), blames_[rule].lines);
    }
    bool at_fault = false;
    for (const auto& [rule, count] : handovers.rules()) {
      at_fault |= about(rule).is_fault;
      names_.try_emplace(rule);
      if (const auto example = handovers.example(rule); example && blames_[rule].instances.count() == 0)
        blames_[rule].instances.add(1, evidence.as_recorded(*example));
    }
    if (!at_fault) return;
    saved_ += evidence.replay.saved(
        {.stops_waiting =
             [&](Index call) {
               return handovers.rule_of(call) == Rule::sync || handovers.rule_of(call) == Rule::allocation;
             },
         .drops = [&](Index i, const Edge& edge) { return about(handovers.rule_of(i, edge)).is_fault; }});
  }

  std::optional<Finding> conclude(const Accounts& accounts) const override {
    constexpr double kMostlyOverlapping = 0.75;
    if (rules_.total() < limits::kRecurring || rules_.share(Rule::none) > kMostlyOverlapping) return std::nullopt;
    Rule rule = Rule::none;
    for (const auto& [candidate, count] : rules_.ranked()) {
      const bool worse =
          about(candidate).is_fault && !about(rule).is_fault && rules_.share(candidate) >= limits::kFinding;
      if (candidate != Rule::none && (rule == Rule::none || worse)) rule = candidate;
    }
    const bool one_engine = rule == Rule::copy_engine && *accounts.device().copy_engines < 2;
    Finding finding = accounts.finding(blames_.at(rule),
                                       Statement(about(rule).evidence)
                                           .text("call", accounts.recording.text(names_.at(rule).top()))
                                           .flag("one_engine", one_engine)
                                           .share("share", rules_.share(rule))
                                           .count("changes", rules_.total()),
                                       Remedy(about(rule).remedy).flag("one_engine", one_engine));
    finding.saving = known_when(about(rule).is_fault, ratio(saved_, accounts.trace().replayed_ns)).optional();
    return finding;
  }

  Tally<Rule> rules_;
  std::map<Rule, Blame> blames_;
  std::map<Rule, Tally<StringId>> names_;
  Nanos saved_ = 0;
};

}  // namespace

std::unique_ptr<Detector> streams_serialized() { return std::make_unique<StreamsSerialized>(); }

}  // namespace gpuwhy::causes
