#include "analyze/job/causes.hpp"
#include "analyze/job/limits.hpp"
#include "analyze/statistics.hpp"
#include "model/names.hpp"

namespace gpuwhy::job {
namespace {

bool holds_gpu(const LastSeen& last) { return last.utilization_pct.value_or(0) >= limits::kHeldBusyPct; }

/// In a collective: on the host, or behind a kernel that does not end.
bool waits(const LastSeen& last) { return !last.exited && (last.awaits_ranks || holds_gpu(last)); }

bool is_at_work(const LastSeen& last) {
  if (last.exited || waits(last)) return false;
  return last.stuck_ns == 0 || last.state == ThreadState::running || last.state == ThreadState::file_read ||
         last.state == ThreadState::file_write || last.state == ThreadState::child;
}

std::optional<Nanos> stopped_for(const std::vector<Rank>& ranks) {
  std::vector<Nanos> stuck;
  size_t alive = 0;
  bool at_work = false;
  for (const Rank& rank : ranks) {
    const LastSeen& last = rank.member.last;
    if (last.exited) continue;
    if (last.awaits_requests) return std::nullopt;
    ++alive;
    at_work |= is_at_work(last);
    if (last.stuck_ns > 0) stuck.push_back(last.stuck_ns);
  }
  if (stuck.empty() || stuck.size() * 2 < alive) return std::nullopt;
  const Nanos duration = median(stuck);
  const auto goes_on = [&](const Rank& rank) {
    const LastSeen& last = rank.member.last;
    return !last.exited && !last.stack.empty() && last.quiet_ns * 2 < duration;
  };
  if (std::ranges::any_of(ranks, goes_on) || (at_work && duration < limits::kStallAtWork)) return std::nullopt;
  return duration;
}

/// Ranks are at one place when their lines are the same, down to the user's innermost.
std::string signature(const LastSeen& last) {
  if (last.exited) return "exited";
  std::string text = waits(last) ? "waits" : "";
  for (auto frame = last.stack.rbegin(); frame != last.stack.rend(); ++frame) {
    text += "\n" + frame->label;
    if (frame->label == last.where.label) break;
  }
  return text;
}

std::vector<StalledGroup> group_by_place(const std::vector<Rank>& ranks) {
  std::map<std::string, size_t> known;
  std::vector<StalledGroup> groups;
  for (size_t i = 0; i < ranks.size(); ++i) {
    const auto [entry, added] = known.try_emplace(signature(ranks[i].member.last), groups.size());
    if (added) groups.emplace_back();
    groups[entry->second].ranks.push_back(i);
  }
  // The likeliest culprit is not in a collective; among equals, it has the fewest like it.
  const auto innocence = [&](const StalledGroup& each) {
    const LastSeen& last = ranks[each.ranks.front()].member.last;
    return std::tuple(last.stack.empty() && !last.exited, last.awaits_ranks, waits(last), each.ranks.size());
  };
  std::ranges::stable_sort(groups, {}, innocence);
  groups.front().differs = groups.size() > 1 && innocence(groups[0]) < innocence(groups[1]);
  return groups;
}

Remedy remedy_for_stall(const Job& job, const LastSeen& last, bool differs, bool alone) {
  if (differs)
    return Remedy(last.exited ? "see-why-rank-ended" : waits(last) ? "same-collectives" : "see-why-rank-differs");
  if (!job.missing_ranks.empty())
    return Remedy("see-missing-ranks").ids("ranks", Quantity::Unit::ranks, job.missing_ranks);
  if (!alone && waits(last)) return Remedy("check-collectives");
  return Remedy(holds_gpu(last) ? "find-endless-kernel" : "see-what-line-awaits");
}

}  // namespace

std::optional<Finding> stalled(Job& job) {
  const std::optional<Nanos> duration = stopped_for(job.ranks);
  if (!duration) return std::nullopt;
  const Stall& stall = job.stall.emplace(Stall{*duration, group_by_place(job.ranks)});
  const StalledGroup& first = stall.groups.front();
  const Rank& rank = job.ranks[first.ranks.front()];
  const LastSeen& last = rank.member.last;
  const bool alone = job.ranks.size() == 1 && !rank.member.communicates();

  Finding finding = finding_on(rank, Cause::stalled);
  finding.where = last.where;
  finding.ranks.clear();
  for (const size_t i : first.ranks) {
    if (first.differs && job.ranks[i].member.rank >= 0) finding.ranks.push_back(job.ranks[i].member.rank);
  }
  const Statement stopped =
      Statement("stalled").flag("alone", alone).flag("throughout", last.stuck_throughout).time("duration", *duration);
  finding.evidence = {first.differs ? with_ranks(stopped, "culprits", ranks_at(job, first.ranks)) : stopped};
  constexpr size_t kMostGroups = 3;
  for (const StalledGroup& group : std::span(stall.groups).first(std::min(stall.groups.size(), kMostGroups))) {
    const LastSeen& seen = job.ranks[group.ranks.front()].member.last;
    Statement place = alone ? Statement("stalled.group")
                            : with_ranks(Statement("stalled.group"), "ranks", ranks_at(job, group.ranks));
    place.flag("exited", seen.exited).flag("unsampled", seen.stack.empty()).flag("in_collective", seen.awaits_ranks);
    finding.evidence.push_back(place.text("state", name_of(seen.state))
                                   .text("line", seen.where.label)
                                   .number("utilization_pct", seen.utilization_pct));
  }
  finding.remedy = remedy_for_stall(job, last, first.differs, alone);
  return finding;
}

}  // namespace gpuwhy::job
