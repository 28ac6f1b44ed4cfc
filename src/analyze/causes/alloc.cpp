#include <fmt/core.h>

#include <set>

#include "analyze/causes/causes.hpp"

namespace gpuwhy::causes {
namespace {

/// A cache that grows in one or two steps of many, as for the first evaluation, is no habit of the loop.
bool recurs(const Evidence& evidence) {
  if (!evidence.trace.steps) return true;
  const std::vector<Nanos>& starts = evidence.trace.steps->starts;
  std::set<ptrdiff_t> steps;
  for (const IdlePiece& piece : evidence.trace.idle) {
    if (piece.cause == Cause::alloc) steps.insert(std::ranges::upper_bound(starts, piece.start) - starts.begin());
  }
  return steps.size() >= std::min(limits::kRecurring, evidence.trace.steps->count());
}

}  // namespace

Verdict alloc(const Evidence& evidence) {
  const auto kind = [&](Index call) { return evidence.timeline.calls[call]->kind; };
  const auto frees = [&](Index call) { return kind(call) == CallKind::free || kind(call) == CallKind::free_async; };
  const auto manages = [&](Index call) {
    return frees(call) || kind(call) == CallKind::allocate || kind(call) == CallKind::allocate_async;
  };
  auto calls = evidence.call_time(Cause::alloc, frees);
  if (!calls || calls->count < limits::kRecurring || !recurs(evidence)) return std::nullopt;

  size_t allocations = 0;
  size_t releases = 0;
  size_t pinned = 0;
  for (const Allocation& allocation : evidence.recording.allocations) {
    if (allocation.process != calls->finding.process || !evidence.trace.steady.contains(allocation.time)) continue;
    ++(allocation.release ? releases : allocations);
    pinned += allocation.memory == MemoryKind::pinned ? 1 : 0;
  }
  // Other tools' files may have the calls alone.
  if (allocations + releases == 0) {
    for (Index call = 0; call < evidence.timeline.calls.size(); ++call) {
      if (manages(call) && evidence.trace.steady.contains(evidence.timeline.calls[call]->start))
        ++(frees(call) ? releases : allocations);
    }
  }

  Finding& finding = calls->finding;
  const double replayed = evidence.replay.saving(
      {.cost = [&](Index call, Nanos cost) { return manages(call) ? 0 : cost; }, .stops_waiting = manages});
  finding.saving = std::min(replayed, evidence.idle_share(Cause::alloc));
  if (allocations > 0 && releases == 0) {
    finding.headline = "Memory is allocated in the loop.";
    finding.evidence =
        fmt::format("The GPU idles during allocations, {}, and nothing is freed.", evidence.how_often(allocations));
    finding.advice = "Allocate once before the loop, and check for results that are kept by mistake.";
    return finding;
  }
  finding.headline = "Memory is allocated and freed in the loop.";
  finding.evidence =
      fmt::format("The GPU idles during {} and the allocations that follow: {}. A free also waits for all queued work.",
                  calls->name, evidence.how_often(releases > 0 ? releases : calls->count));
  finding.advice =
      pinned * 2 > allocations + releases
          ? "Pin one buffer once and reuse it."
          : evidence.advice(
                {{"pytorch",
                  "Take torch.cuda.empty_cache() out of the loop. If it is not there, the cache is running out: "
                  "try PYTORCH_ALLOC_CONF=expandable_segments:True."},
                 {"cupy", "Keep CuPy's memory pool on, and take free_all_blocks() out of the loop."},
                 {"", "Keep the buffers from step to step, or use cudaMallocAsync with a release threshold."}});
  return finding;
}

}  // namespace gpuwhy::causes
