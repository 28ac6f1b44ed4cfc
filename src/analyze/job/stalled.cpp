#include <fmt/core.h>

#include "analyze/job/limits.hpp"
#include "analyze/job/steps.hpp"
#include "analyze/statistics.hpp"
#include "base/units.hpp"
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
    text += "\n" + frame->text;
    if (frame->text == last.where.text) break;
  }
  return text;
}

std::vector<StalledGroup> group(const std::vector<Rank>& ranks) {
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

std::string doing(const LastSeen& last) {
  if (last.exited) return "ended early";
  if (last.stack.empty()) return "not sampled";
  std::string text =
      fmt::format("{} at {}", last.awaits_ranks ? "in a collective" : name_of(last.state), last.where.text);
  if (last.utilization_pct) text += fmt::format(", with the GPU reading {:.0f}% busy", *last.utilization_pct);
  return text;
}

}  // namespace

std::optional<Verdict> stalled(Job& job) {
  const std::optional<Nanos> duration = stopped_for(job.ranks);
  if (!duration) return std::nullopt;
  const Stall& stall = job.stall.emplace(Stall{*duration, group(job.ranks)});
  const StalledGroup& first = stall.groups.front();
  const Rank& rank = job.ranks[first.ranks.front()];
  const LastSeen& last = rank.member.last;
  const bool alone = job.ranks.size() == 1 && !rank.member.communicates();

  Verdict verdict = verdict_on(rank, Cause::stalled);
  verdict.where = last.where;
  verdict.ranks.clear();
  for (const size_t i : first.ranks) {
    if (first.differs && job.ranks[i].member.rank >= 0) verdict.ranks.push_back(job.ranks[i].member.rank);
  }
  verdict.headline = fmt::format("The {} has made no progress for {}.", alone ? "program" : "job",
                                 format_time(static_cast<double>(*duration)));
  if (first.differs) verdict.headline += " It is held up by " + names_text(job, first.ranks) + ".";
  constexpr size_t kMostGroups = 3;
  for (size_t i = 0; i < std::min(stall.groups.size(), kMostGroups); ++i) {
    const std::vector<size_t>& ranks = stall.groups[i].ranks;
    verdict.evidence +=
        fmt::format("{}{} {}.", i > 0 ? " " : "", alone ? "It is" : capitalized(names_text(job, ranks)) + ":",
                    doing(job.ranks[ranks.front()].member.last));
  }

  if (first.differs) {
    verdict.advice = last.exited   ? "Read that rank's output to see why it ended. Every rank must take as many steps."
                     : waits(last) ? "Make every rank call the same collectives in the same order."
                                   : "Find what that rank waits for, or why it took another branch than the others.";
  } else if (!job.missing_ranks.empty()) {
    verdict.advice = fmt::format("Look at {}, of which nothing is known here.", ranks_text(job.missing_ranks));
  } else if (!alone && waits(last)) {
    verdict.advice =
        "Check that all ranks call the same collectives with the same sizes, then the network between them.";
  } else {
    verdict.advice = holds_gpu(last)
                         ? "A kernel does not end. With CUDA_LAUNCH_BLOCKING=1, the line is that of its launch."
                         : "Find what that line waits for.";
  }
  return verdict;
}

}  // namespace gpuwhy::job
