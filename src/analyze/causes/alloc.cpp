#include "analyze/causes/blame.hpp"

namespace gpuwhy::causes {
namespace {

bool frees(const Call& call) { return call.kind == CallKind::free || call.kind == CallKind::free_async; }
bool allocates(const Call& call) { return call.kind == CallKind::allocate || call.kind == CallKind::allocate_async; }

class Alloc final : public Detector {
  void add(const Evidence& evidence) override {
    const Timeline& timeline = evidence.timeline;
    if (!blame_.add(evidence, [&](Index call) { return frees(*timeline.calls[call].call); })) return;
    if (evidence.is_worth_a_replay(evidence.idle.steady(Cause::alloc)))
      blame_.saved += evidence.replay.saved(without_waits(evidence.graph, evidence.idle, Cause::alloc));
    for (const Allocation& row : rows_in(evidence.recording.allocations, evidence.phases.steady)) {
      if (row.process != blame_.processes.top()) continue;
      ++(row.release ? releases_ : allocations_);
      pinned_ += row.memory == MemoryKind::pinned ? 1 : 0;
    }
    if (!evidence.recording.allocations.empty()) return;
    // Other tools' files may have the calls alone.
    for (const HostCall& call : timeline.calls) {
      if ((frees(*call.call) || allocates(*call.call)) && evidence.phases.steady.contains(call->start))
        ++(frees(*call.call) ? releases_ : allocations_);
    }
  }

  std::optional<Finding> conclude(const Accounts& accounts) const override {
    if (blame_.count() < limits::kRecurring) return std::nullopt;
    // A cache that grows in one or two steps of many, as for the first evaluation, is no part of the loop.
    const TraceSummary& trace = accounts.trace();
    if (trace.steps && trace.occasions.at(Cause::alloc) < std::min(limits::kRecurring, trace.steps->count()))
      return std::nullopt;
    if (allocations_ > 0 && releases_ == 0)
      return accounts.finding(blame_, accounts.how_often(Statement("alloc.growing"), allocations_),
                              Remedy("allocate-once"));
    return accounts.finding(blame_,
                            accounts.how_often(Statement("alloc").text("call", blame_.name(accounts)),
                                               releases_ > 0 ? releases_ : blame_.count()),
                            Remedy(pinned_ * 2 > allocations_ + releases_ ? "reuse-pinned-buffer" : "keep-buffers"));
  }

  CallsBlame blame_{Cause::alloc};
  size_t allocations_ = 0, releases_ = 0, pinned_ = 0;
};

}  // namespace

std::unique_ptr<Detector> alloc() { return std::make_unique<Alloc>(); }

}  // namespace gpuwhy::causes
