#include <fmt/core.h>

#include "analyze/job/limits.hpp"
#include "analyze/job/steps.hpp"
#include "base/units.hpp"

namespace gpuwhy::job {
namespace {

std::string split_sentence(const Job& job, const Rank& typical) {
  if (!typical.matched) {
    return typical.member.host_samples > 0 || job.ranks.size() > 1
               ? ""
               : " One rank cannot show how much of that is waiting for the others: report on all their files "
                 "together.";
  }
  const double unmatched = typical.member.exposed - typical.waiting - typical.transfer;
  return fmt::format(
      " Of the whole time, {} is transfer{} and {} is waiting for a later rank{}.", format_share(typical.transfer),
      job.missing_ranks.empty() ? "" : ", or waiting for a missing rank,", format_share(typical.waiting),
      unmatched > 0.005 ? fmt::format("; {} is in collectives with no match", format_share(unmatched)) : "");
}

}  // namespace

std::optional<Verdict> comm(const Job& job, double straggling) {
  std::vector<const Rank*> ranks;
  for (const Rank& rank : job.ranks) {
    if (rank.is_measured()) ranks.push_back(&rank);
  }
  if (ranks.empty()) return std::nullopt;
  std::ranges::stable_sort(ranks, {}, [](const Rank* rank) { return rank->member.holding; });
  const Rank& typical = *ranks[ranks.size() / 2];
  const Member& member = typical.member;
  if (member.comm_ns > 0 && member.working < limits::kOnlyCommunicates) return std::nullopt;

  Verdict verdict = verdict_on(typical, Cause::comm);
  verdict.saving = member.holding - straggling;
  verdict.where = member.comm_line;
  verdict.headline = "The GPU waits for communication between ranks.";
  const std::string who = ranks.size() > 2 ? "A typical rank" : capitalized(typical.name());
  if (member.host_samples > 0) {
    verdict.evidence = fmt::format("{} spends {} of the time in collectives on the host, with no work on its GPU.", who,
                                   format_share(member.exposed));
    verdict.advice = "Use NCCL for data on the GPU, or exchange less, and less often.";
  } else {
    verdict.evidence = fmt::format("{} spends {} of the time in collectives with no other kernel beside them.", who,
                                   format_share(member.exposed));
    verdict.advice = typical.waiting - straggling > typical.transfer
                         ? "A different rank is late each time. Even out the ranks' work in each step, and have them "
                           "collect garbage and log in the same steps."
                         : "Overlap the collectives with compute, send half precision, or do more work between them, "
                           "as with gradient accumulation. NCCL_DEBUG=INFO shows which link NCCL uses.";
  }
  verdict.evidence += split_sentence(job, typical);
  if (straggling > 0) verdict.evidence += fmt::format(" The straggler accounts for {}.", format_share(straggling));
  return verdict;
}

}  // namespace gpuwhy::job
