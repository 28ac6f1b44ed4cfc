// Ranks that meet in every step take equally long for it. So the one that the others wait for, directly or through a
// third, is the one that itself waits least; and what it does in the time that they wait is its own cause.
#include <fmt/core.h>

#include "analyze/job/limits.hpp"
#include "analyze/job/steps.hpp"
#include "analyze/statistics.hpp"
#include "base/units.hpp"

namespace gpuwhy::job {
namespace {

/// A cause is named only where it accounts for this much of the delay.
constexpr double kTelling = 1.0 / 3;

constexpr std::string_view kLookCloser =
    "Compare that rank's longest gaps and kernels with another's: gpuwhy report --all.";

bool waits_on_host(const Rank& rank) { return rank.member.host_samples > 0; }
double waiting_of(const Rank& rank) { return waits_on_host(rank) ? rank.member.exposed : rank.waiting; }

/// How much less of its time `rank` waits than `typical` does, where that is certain.
double lead_of(const Rank& typical, const Rank& rank) {
  // Collectives that found no match may hold waiting too.
  const double unsure = (typical.member.exposed - typical.transfer) - (rank.member.exposed - rank.transfer);
  // It can be late only by what it does between collectives. Inside one that the others are no part of, it is held too.
  const double lead = std::min({waiting_of(typical) - waiting_of(rank), unsure, 1 - rank.member.exposed});
  if (!waits_on_host(rank) || !waits_on_host(typical)) return lead;
  const double variance = ratio(0.25, rank.member.host_samples) + ratio(0.25, typical.member.host_samples);
  return lead > 3 * std::sqrt(variance) ? lead : 0;
}

/// Its longest idle time beyond what a typical rank has, at the line that adds most.
Habit own_habit(const Member& late, const Member& typical) {
  Tally<Cause> causes;
  Tally<std::pair<Cause, std::string>> lines;
  for (const Member* member : {&late, &typical}) {
    for (const Habit& habit : member->habits) {
      const double share = member == &late ? habit.share : -habit.share;
      causes.add(habit.cause, share);
      if (!habit.where.text.empty()) lines.add({habit.cause, habit.where.text}, share);
    }
  }
  if (causes.empty()) return {};
  const auto [cause, share] = causes.ranked().front();
  Habit own{cause, {}, share};
  for (const auto& [line, excess] : lines.ranked()) {
    if (line.first != own.cause || excess <= 0) continue;
    const std::string& text = line.second;
    own.where = std::ranges::find(late.habits, text, [](const Habit& habit) { return habit.where.text; })->where;
    break;
  }
  return own;
}

/// What the rank's own diagnosis says of a cause.
const Verdict* own_verdict(const Job& job, const Rank& rank, Cause cause) {
  for (const Verdict& verdict : job.files[rank.file].verdicts) {
    const bool same = verdict.gpus == std::vector{rank.member.gpu} && verdict.pid == rank.member.pid;
    if (same && verdict.cause == cause) return &verdict;
  }
  return nullptr;
}

std::pair<std::string_view, std::string_view> words_and_advice(Cause cause) {
  switch (cause) {
    case Cause::input:
      return {"loading data", "Check that rank's share of the data, its disk and its loader's workers."};
    case Cause::compile: return {"compiling", "Give every rank the same few shapes."};
    case Cause::host_compute:
      return {"running code on the CPU", "Do that work less often, in another thread, or on all ranks in equal parts."};
    case Cause::host_wait:
      return {"waiting on the host", "Take that wait out of the step, or move it to another thread."};
    case Cause::cpu_starved: return {"without a CPU", "Give that rank as many free cores as the others have."};
    case Cause::unknown:
      return {"for no reason that this recording shows", "Record with `gpuwhy run`, which samples stacks."};
    default: return {name_of(cause), kLookCloser};
  }
}

void explain_slow_gpu(const Job& job, const Rank& late, const Rank& typical, Verdict& verdict) {
  verdict.evidence +=
      fmt::format(" Its GPU works for {} of the time, against {} on {}.", format_share(late.member.working),
                  format_share(typical.member.working), typical.name());
  verdict.advice = "Give the ranks equal work, such as batches of equal length. If they have it, try another GPU.";
  for (const Cause cause : {Cause::throttle, Cause::shared_gpu, Cause::slow_link, Cause::numa, Cause::pageable_copy,
                            Cause::transfer_bound, Cause::small_grid, Cause::no_tensor_cores}) {
    const Verdict* own = own_verdict(job, late, cause);
    if (own == nullptr || own_verdict(job, typical, cause) != nullptr) continue;
    verdict.own_cause = cause;
    verdict.where = own->where;
    verdict.evidence += " " + own->headline + " " + own->evidence;
    verdict.advice = own->advice;
    return;
  }
}

void explain(const Job& job, const Rank& late, const Rank& typical, Verdict& verdict) {
  const Habit habit = own_habit(late.member, typical.member);
  const double longer_work = late.member.working - typical.member.working;
  if (std::max(habit.share, longer_work) < kTelling * *verdict.saving) {
    verdict.advice = kLookCloser;
    return;
  }
  if (longer_work > habit.share) return explain_slow_gpu(job, late, typical, verdict);
  const auto [words, advice] = words_and_advice(habit.cause);
  const Verdict* own = own_verdict(job, late, habit.cause);
  // In a file of several ranks, the finding on its straggler has taken the place of that rank's own.
  const Verdict* stand_in = own_verdict(job, late, Cause::straggler);
  if (own == nullptr && stand_in != nullptr && (habit.where.text.empty() || habit.where.text == stand_in->where.text))
    own = stand_in;
  verdict.own_cause = habit.cause;
  verdict.where = habit.where.text.empty() && own != nullptr ? own->where : habit.where;
  const bool plain = words == name_of(habit.cause) || habit.cause == Cause::unknown;
  verdict.evidence += fmt::format(" It loses {} more of its time than {}, {}{}.", format_share(habit.share),
                                  typical.name(), words == name_of(habit.cause) ? "to " : "",
                                  plain ? std::string(words) : fmt::format("{} ({})", words, name_of(habit.cause)));
  verdict.advice = own != nullptr ? own->advice : std::string(advice);
}

}  // namespace

std::optional<Verdict> straggler(Job& job) {
  std::vector<size_t> order;
  for (size_t i = 0; i < job.ranks.size(); ++i) {
    if (job.ranks[i].is_measured() && (job.ranks[i].matched || waits_on_host(job.ranks[i]))) order.push_back(i);
  }
  // Where collectives run on the GPUs, a rank with none in its steady part cannot be compared with the rest.
  if (std::ranges::any_of(job.ranks, [](const Rank& rank) { return rank.member.comm_ns > 0; }))
    std::erase_if(order, [&](size_t i) {
      return waits_on_host(job.ranks[i]) || job.ranks[i].member.exposed + job.ranks[i].member.hidden == 0;
    });
  if (order.size() < 2) return std::nullopt;
  std::ranges::stable_sort(order, {}, [&](size_t i) { return waiting_of(job.ranks[i]); });
  const Rank& typical = job.ranks[order[order.size() / 2]];
  const auto lead = [&](size_t i) { return lead_of(typical, job.ranks[i]); };
  const size_t last = std::ranges::max(order, {}, lead);
  if (lead(last) < limits::kNote) return std::nullopt;

  job.straggler = last;
  const Rank& late = job.ranks[last];
  std::vector<size_t> others;
  std::ranges::copy_if(order, std::back_inserter(others),
                       [&](size_t i) { return i != last && lead(i) > lead(last) / 2; });
  const bool many_hosts =
      std::ranges::any_of(job.ranks, [&](const Rank& rank) { return rank.member.host != late.member.host; });

  Verdict verdict = verdict_on(late, Cause::straggler);
  verdict.saving = lead(last);
  verdict.headline = fmt::format("The other {} for {}{}.", job.ranks.size() > 2 ? "ranks wait" : "rank waits",
                                 late.name(), many_hosts && !late.member.host.empty() ? " on " + late.member.host : "");
  verdict.evidence = fmt::format("{} waits for {} of the time, and {} for {}.",
                                 order.size() > 2 ? "A typical rank" : capitalized(typical.name()),
                                 format_share(waiting_of(typical)), late.name(), format_share(waiting_of(late)));
  explain(job, late, typical, verdict);
  if (!others.empty()) verdict.evidence += fmt::format(" Late too, and part of the fix: {}.", names_text(job, others));
  for (const size_t i : others) {
    if (job.ranks[i].member.rank >= 0) verdict.ranks.push_back(job.ranks[i].member.rank);
  }
  return verdict;
}

}  // namespace gpuwhy::job
