// Ranks that meet in every step take equally long for it. So the one that the others wait for, directly or through a
// third, is the one that itself waits least; and what it does in the time that they wait is its own cause.
#include "analyze/job/causes.hpp"
#include "analyze/job/limits.hpp"
#include "analyze/statistics.hpp"

namespace gpuwhy::job {
namespace {

/// A cause is named only where it accounts for this much of the delay.
constexpr double kTelling = 1.0 / 3;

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
IdleShare excess_idle(const Member& late, const Member& typical) {
  Tally<Cause> causes;
  Tally<std::pair<Cause, std::string>> lines;
  for (const Member* member : {&late, &typical}) {
    for (const IdleShare& idle : member->idle_shares) {
      const double share = member == &late ? idle.share : -idle.share;
      causes.add(idle.cause, share);
      if (!idle.where.label.empty()) lines.add({idle.cause, idle.where.label}, share);
    }
  }
  if (causes.empty()) return {};
  const auto [cause, share] = causes.ranked().front();
  IdleShare own{cause, {}, share};
  for (const auto& [line, excess] : lines.ranked()) {
    if (line.first != own.cause || excess <= 0) continue;
    const std::string& text = line.second;
    own.where =
        std::ranges::find(late.idle_shares, text, [](const IdleShare& idle) { return idle.where.label; })->where;
    break;
  }
  return own;
}

/// What the rank's own diagnosis says of a cause.
const Finding* own_finding(const Job& job, const Rank& rank, Cause cause) {
  for (const Finding& finding : job.files[rank.file].findings) {
    const bool same = finding.gpus == std::vector{rank.member.gpu} && finding.pid == rank.member.pid;
    if (same && finding.cause == cause) return &finding;
  }
  return nullptr;
}

/// Where the rank's own diagnosis has no finding on that cause.
const char* remedy_for_lateness(Cause cause) {
  switch (cause) {
    case Cause::input: return "check-rank-data";
    case Cause::compile: return "same-shapes";
    case Cause::host_compute: return "share-host-work";
    case Cause::host_wait: return "move-wait-out";
    case Cause::cpu_starved: return "equal-cores";
    case Cause::unknown: return "record-with-stacks";
    default: return "compare-ranks";
  }
}

void explain_slow_gpu(const Job& job, const Rank& late, const Rank& typical, Finding& finding) {
  finding.evidence.push_back(with_rank(Statement("straggler.more-work"), "other", &typical)
                                 .share("working", late.member.working)
                                 .share("other_working", typical.member.working));
  finding.remedy = Remedy("equal-work");
  for (const Cause cause : {Cause::throttle, Cause::shared_gpu, Cause::slow_link, Cause::numa, Cause::page_faults,
                            Cause::pageable_copy, Cause::transfer_bound, Cause::small_grid, Cause::no_tensor_cores}) {
    const Finding* own = own_finding(job, late, cause);
    if (own == nullptr || own_finding(job, typical, cause) != nullptr) continue;
    finding.own_cause = cause;
    finding.where = own->where;
    finding.evidence.insert(finding.evidence.end(), own->evidence.begin(), own->evidence.end());
    finding.remedy = own->remedy;
    return;
  }
}

void explain_lateness(const Job& job, const Rank& late, const Rank& typical, Finding& finding) {
  const IdleShare idle = excess_idle(late.member, typical.member);
  const double longer_work = late.member.working - typical.member.working;
  finding.remedy = Remedy("compare-ranks");
  if (std::max(idle.share, longer_work) < kTelling * *finding.saving) return;
  if (longer_work > idle.share) return explain_slow_gpu(job, late, typical, finding);
  const Finding* own = own_finding(job, late, idle.cause);
  finding.own_cause = idle.cause;
  finding.where = idle.where.label.empty() && own != nullptr ? own->where : idle.where;
  finding.evidence.push_back(with_rank(Statement("straggler.idle"), "other", &typical)
                                 .share("share", idle.share)
                                 .text("cause", name_of(idle.cause)));
  finding.remedy = own != nullptr ? own->remedy : Remedy(remedy_for_lateness(idle.cause));
}

}  // namespace

std::optional<Finding> straggler(Job& job) {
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
  order = largest_first(std::move(order), [&](size_t i) { return -waiting_of(job.ranks[i]); });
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

  Finding finding = finding_on(late, Cause::straggler);
  finding.saving = lead(last);
  finding.evidence = {with_rank(with_rank(Statement("straggler"), "rank", &late), "other", &typical)
                          .flag("many", job.ranks.size() > 2)
                          .flag("typical", order.size() > 2)
                          .text("host", many_hosts ? late.member.host : "")
                          .share("other_waiting", waiting_of(typical))
                          .share("waiting", waiting_of(late))};
  explain_lateness(job, late, typical, finding);
  if (!others.empty())
    finding.evidence.push_back(with_ranks(Statement("straggler.others"), "ranks", ranks_at(job, others)));
  for (const size_t i : others) {
    if (job.ranks[i].member.rank >= 0) finding.ranks.push_back(job.ranks[i].member.rank);
  }
  return finding;
}

}  // namespace gpuwhy::job
