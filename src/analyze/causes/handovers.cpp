#include "analyze/causes/handovers.hpp"

namespace gpuwhy::causes {

Handovers::Handovers(const Evidence& evidence) : evidence_(evidence) {
  const std::vector<Work>& work = evidence.timeline.work;
  const auto changes_stream = [&](Index i) {
    return work[i]->stream != work[i - 1]->stream && work[i]->process == work[i - 1]->process &&
           work[i].call != kNoIndex && work[i - 1].call != kNoIndex && work[i].call != work[i - 1].call &&
           evidence.is_steady(i);
  };
  for (Index i = 1; i < work.size() && evidence.recording.streams.size() > 1; ++i) {
    if (!changes_stream(i)) continue;
    if (runs_.empty()) {
      for (const Work& item : work) ++runs_[{item->stream, item.signature}];
    }
    classify(i - 1, i);
  }
}

bool Handovers::are_alike(Index before, Index after) const {
  const auto runs_in = [&](Index what, Index where) {
    const auto found = runs_.find({evidence_.operation(where).stream, evidence_.timeline.work[what].signature});
    return found != runs_.end() && found->second >= limits::kRecurring;
  };
  return runs_in(before, after) && runs_in(after, before);
}

Rule Handovers::rule_of(Index call) const {
  const auto found = calls_.find(call);
  return found != calls_.end() ? found->second : Rule::none;
}

Rule Handovers::rule_of(Index work, const Edge& edge) const {
  switch (edge.reason) {
    case Reason::default_stream: return Rule::default_stream;
    case Reason::event: return are_alike(edge.from, work) ? Rule::event : Rule::none;
    case Reason::copy_engine: return Rule::copy_engine;
    case Reason::multiprocessors: return Rule::full;
    case Reason::queue: return Rule::queue;
    default: return Rule::none;
  }
}

std::optional<Interval> Handovers::example(Rule rule) const {
  const auto found = examples_.find(rule);
  return found != examples_.end() ? std::optional(found->second) : std::nullopt;
}

/// The call between the two launches that kept the host until the earlier work was over.
std::pair<Rule, Index> Handovers::held_on_host(Index before, Index after) const {
  const Timeline& timeline = evidence_.timeline;
  for (Index call = timeline.work[before].call; call < timeline.work[after].call; ++call) {
    const HostCall& at = timeline.calls[call];
    const Nanos ended = evidence_.operation(before).end;
    if (at->process != evidence_.operation(after).process || at->start > ended || at->end + limits::kClockSkew < ended)
      continue;
    switch (evidence_.dependencies.calls[call].wait) {
      case Wait::sync: return {Rule::sync, call};
      case Wait::allocation: return {Rule::allocation, call};
      case Wait::pageable: return {Rule::pageable, call};
      case Wait::blocking_launch: return {Rule::blocking_launch, call};
      default: break;
    }
  }
  return {Rule::late, timeline.work[after].call};
}

void Handovers::classify(Index before, Index after) {
  const Timeline& timeline = evidence_.timeline;
  const WorkNode& node = evidence_.dependencies.work[after];
  const Operation& first = evidence_.operation(before);
  const Operation& second = evidence_.operation(after);
  if (node.held_by != Reason::default_stream && !are_alike(before, after)) return;

  Rule rule = Rule::none;
  Index call = timeline.work[after].call;
  // The last blocks of a kernel leave room for the first of the next, which is no real overlap.
  const bool overlaps = second.start < first.end - (first.duration() / 4);
  if (node.held_by == Reason::launch) {
    if (!overlaps) std::tie(rule, call) = held_on_host(before, after);
  } else if (!overlaps || node.held_by == Reason::queue) {
    for (const Edge& edge : evidence_.dependencies.edges_of(node)) {
      if (edge.reason == node.held_by) rule = rule_of(after, edge);
    }
  }

  // An engine takes the copies that wait for it in an order of its own.
  const bool both_queued = timeline.calls[call]->end < first.start;
  if (rule == Rule::none && both_queued && first.crosses_link() && first.direction == second.direction &&
      when(first).overlap(when(second)) == 0) {
    rule = Rule::copy_engine;
  }

  const auto is_default = [&](const Operation& operation) {
    return evidence_.recording.streams[operation.stream].kind == StreamKind::legacy_default;
  };
  if (rule == Rule::default_stream && !is_default(second))
    call = is_default(first) ? timeline.work[before].call : kNoIndex;
  for (Index wait = timeline.work[before].call; rule == Rule::event && wait < timeline.work[after].call; ++wait) {
    if (timeline.calls[wait]->kind == CallKind::stream_wait) call = wait;
  }
  rules_.add(rule);
  if (rule == Rule::none) return;
  if (call != kNoIndex) calls_[call] = rule;
  examples_.try_emplace(rule, Interval{std::min(first.start, second.start), std::max(first.end, second.end)});
}

}  // namespace gpuwhy::causes
