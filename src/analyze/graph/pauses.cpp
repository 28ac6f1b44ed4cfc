#include "analyze/graph/pauses.hpp"

#include <tuple>
#include <unordered_map>

#include "analyze/thresholds.hpp"

namespace gpuwhy {
namespace {

/// Usage is measured this often, so a shorter stretch is judged by the time around it.
constexpr Nanos kUsageReach = 20 * kMillisecond;

/// Nothing is concluded from fewer samples.
constexpr double kFewestVotes = 3;

Nanos median_spacing(const Timeline& timeline, Interval steady) {
  std::vector<Nanos> spacings;
  spacings.reserve(timeline.work.size());
  const HostCall* previous = nullptr;
  for (const HostCall& call : timeline.calls) {
    if (call.work == kNoIndex || call->process != timeline.main_process) continue;
    if (previous != nullptr && steady.contains(timeline.work[call.work]->start))
      spacings.push_back(call->start - (*previous)->start);
    previous = &call;
  }
  return median(std::move(spacings));
}

bool waits_on_lock(const Activity& activity) {
  return (activity.cause == Cause::host_wait || activity.cause == Cause::sync || activity.cause == Cause::comm) &&
         (activity.state == ThreadState::lock || activity.state == ThreadState::other_wait);
}

}  // namespace

/// The pauses at one place in the program. A pause too short to hold a sample is explained by the others there.
struct Pauses::Site {
  size_t pauses = 0;
  size_t long_pauses = 0;
  Tally<std::pair<Cause, ThreadState>> doing;
  Tally<bool> reading_back;
  Tally<bool> locked_while_busy;   ///< While the GPU still had the process's work.
  Tally<bool> locked_after_drain;  ///< From a while after it ran out.

  /// The thread sleeps on a lock for as long as the GPU works, and no longer.
  bool waits_for_gpu() const {
    return locked_while_busy.total() >= kFewestVotes && locked_while_busy.share(true) > 0.5 &&
           (locked_after_drain.share(true) < 0.5 || reads_back());
  }

  bool reads_back() const { return reading_back.total() >= kFewestVotes && reading_back.share(true) > 0.5; }
};

Pauses::Pauses(const Timeline& timeline, const Phases& phases)
    : timeline_(timeline),
      host_(timeline.segment.host),
      usual_spacing_(median_spacing(timeline, phases.steady)),
      long_pause_(std::clamp(static_cast<Nanos>(limits::kLongPauseFactor * static_cast<double>(usual_spacing_)),
                             limits::kShortestLongPause, limits::kLongestShortPause)),
      planning_(timeline, long_pause_),
      by_end_(timeline.by_start),
      unseen_waits_(timeline.calls.size(), kNoIndex) {
  const auto end_of = [&](Index i) { return timeline.work[i]->end; };
  if (!std::ranges::is_sorted(by_end_, {}, end_of)) std::ranges::sort(by_end_, {}, end_of);

  std::unordered_map<uint64_t, Site> sites;
  std::vector<std::pair<Index, const Site*>> notable;
  for (Index call = 0; call < timeline.calls.size(); ++call) {
    if (timeline.pause_before(call).length() < limits::kClockSkew) continue;
    Site& site = sites[site_of(call)];
    learn(call, site);
    notable.emplace_back(call, &site);
  }
  // The shortest pauses teach nothing but their number, which matters only for telling what starvation did.
  for (Index call = 0; call < timeline.calls.size() && !timeline.recording.usage.empty(); ++call) {
    if (timeline.pause_before(call).length() >= limits::kClockSkew) continue;
    if (const auto site = sites.find(site_of(call)); site != sites.end()) ++site->second.pauses;
  }
  first_piece_.assign(timeline.calls.size(), kNoIndex);
  for (const auto& [call, site] : notable) explain(call, *site);
}

uint64_t Pauses::site_of(Index call) const {
  const auto mark = [&](Index i) -> uint64_t {
    if (i == kNoIndex) return 0;
    const HostCall& at = timeline_.calls[i];
    const uint64_t launched = at.work != kNoIndex ? timeline_.work[at.work].signature + 1 : 0;
    return (launched << 12U) + static_cast<uint64_t>(at->name) + (static_cast<uint64_t>(at->process) << 26U);
  };
  return mark(timeline_.calls[call].trigger) << 32U ^ mark(call);
}

Index Pauses::last_to_end(ProcessId process, Interval time, Index before) const {
  constexpr int kMostTried = 16;
  auto at = std::ranges::upper_bound(by_end_, time.end, {}, [&](Index i) { return timeline_.work[i]->end; });
  for (int tried = 0; at != by_end_.begin() && tried < kMostTried; ++tried) {
    const Work& item = timeline_.work[*--at];
    if (item->end <= time.start) break;
    if (item.after <= before && item->process == process) return *at;
  }
  return kNoIndex;
}

Index Pauses::drained_in(Index call) const {
  return last_to_end(timeline_.calls[call]->process, timeline_.pause_before(call), call);
}

Cause Pauses::cause_in(Interval pause, const Activity& activity) const {
  const bool dispatching = activity.cause == Cause::host_compute && activity.state == ThreadState::running &&
                           pause.length() < limits::kLongestDispatchPause &&
                           host_.stacks().is_dispatching(activity.stack);
  return dispatching ? Cause::launch_bound : activity.cause;
}

void Pauses::learn(Index call, Site& site) const {
  const Interval pause = timeline_.pause_before(call);
  ++site.pauses;
  site.long_pauses += pause.length() >= long_pause_ ? 1 : 0;
  if (timeline_.traced.overlap(pause) < pause.length()) return;
  const auto activities = host_.during(thread_of(timeline_.calls[call]), pause);
  const Index drained = activities.empty() ? kNoIndex : drained_in(call);
  const Nanos drain = drained != kNoIndex ? timeline_.work[drained]->end : pause.start;
  for (const Activity& activity : activities) {
    if (activity.time < drain) site.locked_while_busy.add(waits_on_lock(activity));
    if (activity.time > drain + long_pause_) site.locked_after_drain.add(waits_on_lock(activity));
    if (pause.length() >= long_pause_) site.doing.add({cause_in(pause, activity), activity.state});
    site.reading_back.add(activity.cause == Cause::sync);
  }
}

void Pauses::explain(Index call, const Site& site) {
  Interval pause = timeline_.pause_before(call);
  if (site.waits_for_gpu()) unseen_waits_[call] = drained_in(call);
  if (unseen_waits_[call] != kNoIndex) pause.start = timeline_.work[unseen_waits_[call]]->end;
  if (pause.length() < long_pause_) {
    if (site.reads_back()) add({.time = pause, .call = call, .cause = Cause::sync}, 0);
    return;
  }
  // Between windows the host goes on launching, unseen: that is no pause.
  const std::vector<Interval>& traced = timeline_.traced.intervals();
  for (auto part = std::ranges::upper_bound(traced, pause.start, {}, &Interval::end);
       part != traced.end() && part->start < pause.end; ++part) {
    divide(call, site, {std::max(pause.start, part->start), std::min(pause.end, part->end)});
  }
}

void Pauses::divide(Index call, const Site& site, Interval pause) {
  // Where the pause is long every time, starvation stretches all of it. Where it seldom is, starvation made it.
  const Host::Thread thread = thread_of(timeline_.calls[call]);
  const Used used = host_.used(thread, {pause.start - kUsageReach, pause.end + kUsageReach});
  double starved = used.starvation() >= limits::kStarved ? used.starvation() : 0;
  if (starved > 0 && site.long_pauses * 2 < site.pauses)
    starved = std::clamp(ratio(used.queued, pause.length()), starved, 1.0);

  const auto activities = host_.during(thread, pause);
  if (activities.empty()) {
    if (site.doing.empty())
      add({.time = pause, .call = call, .state = starved > 0 ? ThreadState::running : ThreadState::unknown}, starved);
    Interval part{pause.start, pause.start};
    double share = 0;
    for (const auto& [doing, votes] : site.doing) {
      share += votes / site.doing.total();
      part = {part.end, pause.start + std::llround(share * static_cast<double>(pause.length()))};
      add({.time = part, .call = call, .state = doing.second, .cause = doing.first}, starved);
    }
    return;
  }
  const Interval whole = pause;
  for (size_t i = 0; i < activities.size(); ++i) {
    const Activity& activity = activities[i];
    const Nanos end =
        i + 1 < activities.size() ? activity.time + ((activities[i + 1].time - activity.time) / 2) : pause.end;
    const bool waking = unseen_waits_[call] != kNoIndex && waits_on_lock(activity);
    add({{pause.start, end},
         call,
         activity.stack,
         activity.state == ThreadState::gil ? activity.gil_holder : 0,
         activity.state,
         waking ? Cause::sync : cause_in(whole, activity)},
        starved);
    pause.start = end;
  }
}

void Pauses::add(HostPiece piece, double starved_share) {
  if (starved_share > 0 && piece.state == ThreadState::running) {
    HostPiece starved = piece;
    starved.cause = Cause::cpu_starved;
    piece.time.start = starved.time.end =
        piece.time.start + static_cast<Nanos>(starved_share * static_cast<double>(piece.time.length()));
    add(starved, 0);
  }
  if (piece.time.length() <= 0) return;
  const bool unexplained =
      piece.cause == Cause::host_compute || piece.cause == Cause::launch_bound || piece.cause == Cause::unknown;
  if (unexplained && piece.state != ThreadState::collecting_garbage &&
      piece.time.end > planning_.planned_from(piece.call))
    piece.cause = Cause::compile;
  // From outside, a thread that faults looks like one that computes or waits.
  const bool may_fault =
      piece.cause == Cause::host_compute || piece.cause == Cause::host_wait || piece.cause == Cause::unknown;
  if (may_fault && timeline_.host_faults.overlap(piece.time) * 2 > piece.time.length())
    piece.cause = Cause::page_faults;
  const auto identity = [](const HostPiece& p) { return std::tuple(p.call, p.stack, p.gil_holder, p.state, p.cause); };
  if (!pieces_.empty() && identity(pieces_.back()) == identity(piece)) {
    pieces_.back().time.end = piece.time.end;
  } else {
    first_piece_[piece.call] = std::min(first_piece_[piece.call], static_cast<Index>(pieces_.size()));
    pieces_.push_back(piece);
  }
}

Nanos Pauses::time_before(Index call, Cause cause) const {
  Nanos time = 0;
  for (const HostPiece& piece : pieces_before(call)) time += piece.cause == cause ? piece.time.length() : 0;
  return time;
}

std::span<const HostPiece> Pauses::pieces_before(Index call) const {
  if (first_piece_[call] == kNoIndex) return {};
  const auto first = pieces_.begin() + first_piece_[call];
  return {first, std::find_if(first, pieces_.end(), [&](const HostPiece& piece) { return piece.call != call; })};
}

}  // namespace gpuwhy
