// The fix takes off only what the waits were charged. With none at all, other code would overlap the GPU's too, but
// that may be impossible, and is that code's finding.
#include "analyze/causes/blame.hpp"

namespace gpuwhy::causes {
namespace {

class Sync final : public Detector {
  void add(const Evidence& evidence) override {
    if (!blame_.add(evidence)) return;
    const auto reads_back = [&](Index i) {
      const Operation& copy = evidence.operation(i);
      return copy.direction == Direction::to_host && *copy.bytes < limits::kSmallCopyBytes &&
             !evidence.timeline.work[i].small_copy;
    };
    Nanos reading = 0;
    for (const Index i : evidence.timeline.copies) {
      if (!evidence.is_steady(i) || !reads_back(i)) continue;
      reading += evidence.operation(i).duration();
      ++readbacks_;
    }
    if (!evidence.is_worth_a_replay(evidence.idle.steady(Cause::sync) + reading)) return;
    Fix fix = without_waits(evidence.graph, evidence.idle, Cause::sync);
    fix.pause = evidence.without_pauses(Cause::sync);
    fix.cost = [&, waits = fix.cost](Index call, Nanos cost) {
      const Index work = evidence.timeline.calls[call].work;
      return work != kNoIndex && reads_back(work) ? 0 : waits(call, cost);
    };
    fix.duration = fix.lag = [&](Index i, Nanos duration) { return reads_back(i) ? 0 : duration; };
    blame_.saved += evidence.replay.saved(fix);
  }

  std::optional<Finding> conclude(const Accounts& accounts) const override {
    if (blame_.count() < limits::kRecurring) return std::nullopt;
    // A framework that waits unseen does so on the way to its copy, and again after it.
    const bool twice = blame_.name(accounts).empty() && readbacks_ >= limits::kRecurring;
    const size_t waits = twice ? std::min(blame_.count(), readbacks_) : blame_.count();
    const bool reads = readbacks_ * 2 > waits;
    const TraceSummary& trace = accounts.trace();
    return accounts.finding(blame_,
                            Statement("sync")
                                .flag("reads", reads)
                                .text("call", blame_.name(accounts))
                                .count("times", waits)
                                .time("idle_each", trace.idle_share(Cause::sync) * ratio(trace.steady_ns, waits)),
                            Remedy(reads ? "read-back-less" : "remove-sync"));
  }

  CallsBlame blame_{Cause::sync};
  size_t readbacks_ = 0;
};

}  // namespace

std::unique_ptr<Detector> sync() { return std::make_unique<Sync>(); }

}  // namespace gpuwhy::causes
