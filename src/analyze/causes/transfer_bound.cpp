#include "analyze/account/links.hpp"
#include "analyze/causes/blame.hpp"
#include "model/names.hpp"

namespace gpuwhy::causes {
namespace {

class TransferBound final : public Detector {
  void add(const Evidence& evidence) override {
    const Timeline& timeline = evidence.timeline;
    // Only the kernels beside a copy matter, and most are beside none.
    IntervalSet copying;
    for (const Operation* copy : timeline.segment.own_copies) copying.append(when(*copy));
    IntervalSet computing;
    auto next = copying.begin();
    Nanos reached = evidence.phases.steady.start;
    for (const Index i : timeline.by_start) {
      const Operation& work = evidence.operation(i);
      if (!computes(work)) continue;
      computing_ns_ += Interval{reached, evidence.phases.steady.end}.overlap(when(work));
      reached = std::max(reached, work.end);
      while (next != copying.end() && next->end <= work.start) ++next;
      if (next != copying.end() && next->start < work.end) computing.append(when(work));
    }
    blame_.add(evidence, timeline.copies, [&](Index i) -> std::optional<Nanos> {
      const Operation& copy = evidence.operation(i);
      const bool well_made = (copy.crosses_link() || copy.direction == Direction::peer) && !copy.pageable() &&
                             *copy.bytes >= limits::kSmallCopyBytes;
      return well_made ? std::optional(computing.overlap(when(copy))) : std::nullopt;
    });
  }

  std::optional<Finding> conclude(const Accounts& accounts) const override {
    if (!blame_.matters(accounts)) return std::nullopt;
    const Operation& copy = blame_.typical();
    const bool only_copies = accounts.trace().top_kernels.empty();
    const Statement evidence = Statement(only_copies ? "transfer-bound.only-copies" : "transfer-bound")
                                   .bytes("size", copy.bytes)
                                   .text("direction", name_of(copy.direction))
                                   .rate("rate", rate_of(copy))
                                   .share("share", blame_.share(accounts));
    if (!only_copies) {
      const bool can_hide = accounts.share(computing_ns_) >= 0.75 * ratio(blame_.saved, accounts.trace().replayed_ns);
      return accounts.finding(blame_, evidence,
                              Remedy(can_hide ? "overlap-copies" : "copy-less").flag("outlast_kernels", !can_hide));
    }
    if (blame_.share(accounts) < limits::kFinding) return std::nullopt;
    Finding finding = accounts.finding(blame_, evidence, Remedy("copy-less"));
    finding.saving.reset();
    return finding;
  }

  WorkBlame blame_{Cause::transfer_bound};
  Nanos computing_ns_ = 0;
};

}  // namespace

std::unique_ptr<Detector> transfer_bound() { return std::make_unique<TransferBound>(); }

}  // namespace gpuwhy::causes
