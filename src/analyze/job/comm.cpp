#include "analyze/job/causes.hpp"
#include "analyze/job/limits.hpp"
#include "analyze/statistics.hpp"

namespace gpuwhy::job {

std::optional<Finding> comm(const Job& job, double straggling) {
  std::vector<const Rank*> ranks;
  for (const Rank& rank : job.ranks) {
    if (rank.is_measured()) ranks.push_back(&rank);
  }
  if (ranks.empty()) return std::nullopt;
  ranks = largest_first(std::move(ranks), [](const Rank* rank) { return -rank->member.holding; });
  const Rank& typical = *ranks[ranks.size() / 2];
  const Member& member = typical.member;
  if (member.comm_ns > 0 && member.working < limits::kOnlyCommunicates) return std::nullopt;

  Finding finding = finding_on(typical, Cause::comm);
  finding.saving = member.holding - straggling;
  finding.where = member.comm_line;
  const bool on_host = member.host_samples > 0;
  Statement evidence = with_rank(Statement("comm"), "rank", &typical).flag("typical", ranks.size() > 2);
  evidence.share("exposed", member.exposed)
      .flag("on_host", on_host)
      .share("straggling", known_when(straggling > 0, straggling));
  evidence.flag("alone", !typical.matched && !on_host && job.ranks.size() == 1);
  if (typical.matched) {
    const double unmatched = member.exposed - typical.waiting - typical.transfer;
    evidence.share("transfer", typical.transfer)
        .share("waiting", typical.waiting)
        .flag("ranks_missing", !job.missing_ranks.empty());
    evidence.share("unmatched", known_when(unmatched > limits::kNegligible, unmatched));
  }
  finding.evidence = {evidence};
  finding.remedy = Remedy(on_host                                           ? "use-nccl"
                          : typical.waiting - straggling > typical.transfer ? "even-out-steps"
                                                                            : "overlap-collectives");
  return finding;
}

}  // namespace gpuwhy::job
