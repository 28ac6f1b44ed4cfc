#include "analyze/idle.hpp"

#include <map>
#include <set>

#include "analyze/thresholds.hpp"

namespace gpuwhy {
namespace {

class Attributor {
 public:
  Attributor(const Timeline& timeline, const Phases& phases, const Host& host, const Pauses& pauses,
             const Dependencies& dependencies, bool shared)
      : timeline_(timeline),
        phases_(phases),
        host_(host),
        pauses_(pauses),
        dependencies_(dependencies),
        shared_(shared) {
    idle_.calls.resize(timeline.calls.size());
    std::vector<Interval> loading;
    for (const Delay& delay : timeline.recording.delays) {
      if (delay.kind == DelayKind::jit || delay.kind == DelayKind::loading) loading.push_back(when(delay));
    }
    loading_ = IntervalSet(std::move(loading));
  }

  void explain(Interval gap, Index next);
  Idle finish();

 private:
  /// A host that waited for the GPU has lost that much of its lead, and has to refill the queue. Short gaps are
  /// the wait's doing until they add up to the lost lead; after that they would have come anyway.
  struct Debt {
    Index call = kNoIndex;
    Cause cause{};
    Nanos left = 0;
    bool launched_since = false;
  };

  Cause cause_of_waiting(Index call) const;
  Cause cause_of_queued(Index work, Nanos length) const;
  void advance_to(Index call);
  void in_pause(Index call);
  void in_call(Index call);
  void spacing(Nanos until);
  void blame(Index call, Cause cause, Nanos until);
  Nanos emit(Cause cause, Nanos until, StackId stack = {});
  void add_piece(Cause cause, Nanos until, StackId stack);
  void demote_rare_compiling();

  const Timeline& timeline_;
  const Phases& phases_;
  const Host& host_;
  const Pauses& pauses_;
  const Dependencies& dependencies_;
  bool shared_;
  IntervalSet loading_;
  Idle idle_;

  std::map<ProcessId, Debt> debts_;
  Index advanced_ = 0;
  Interval rest_;  ///< Of the gap that is being explained.
  Index next_ = 0;
};

void Attributor::add_piece(Cause cause, Nanos until, StackId stack) {
  if (until <= rest_.start) return;
  const IdlePiece piece{rest_.start, until, timeline_.work[next_]->process, stack, cause};
  std::vector<IdlePiece>& pieces = idle_.pieces;
  if (!pieces.empty() && pieces.back().end == piece.start && pieces.back().cause == cause &&
      pieces.back().stack == stack) {
    pieces.back().end = until;
  } else {
    pieces.push_back(piece);
  }
  rest_.start = until;
}

/// Gives the gap up to `until` to `cause`, but for its holes. Returns how much the cause got.
Nanos Attributor::emit(Cause cause, Nanos until, StackId stack) {
  const Interval time{rest_.start, std::min(until, rest_.end)};
  if (time.length() <= 0) return 0;
  const bool judges = cause != Cause::startup && cause != Cause::shutdown;
  const std::vector<Interval>& holes = timeline_.holes.intervals();
  for (auto hole = std::ranges::upper_bound(holes, time.start, {}, &Interval::end);
       judges && hole != holes.end() && hole->start < time.end; ++hole) {
    add_piece(cause, hole->start, stack);
    add_piece(Cause::unknown, std::min(hole->end, time.end), {});
  }
  add_piece(cause, time.end, stack);
  return time.length() - timeline_.holes.overlap(time);
}

void Attributor::blame(Index call, Cause cause, Nanos until) {
  const Nanos length = emit(cause, until);
  if (length > 0) idle_.calls[call] = {idle_.calls[call].idle + length, cause};
}

/// Unknown for a call that does not wait.
Cause Attributor::cause_of_waiting(Index call) const {
  switch (dependencies_.calls[call].wait) {
    case Wait::sync: return serves_small_copy(timeline_, call) ? Cause::small_copies : Cause::sync;
    case Wait::pageable: return Cause::pageable_copy;
    case Wait::blocking_launch: return Cause::launch_blocking;
    case Wait::allocation: return Cause::alloc;
    default: return Cause::unknown;
  }
}

void Attributor::advance_to(Index call) {
  for (; advanced_ < call; ++advanced_) {
    const HostCall& at = timeline_.calls[advanced_];
    Debt& debt = debts_[at->process];
    debt.launched_since |= at.work != kNoIndex;
    const Cause cause = cause_of_waiting(advanced_);
    if (cause == Cause::unknown) continue;
    // A sync that finds the queue already drained, as after a blocking copy, adds to what drained it.
    const bool follows = !debt.launched_since && debt.call != kNoIndex && cause == Cause::sync;
    const bool waited = at->duration() > dependencies_.calls[advanced_].cost;
    if (follows) {
      debt.left += at->duration();
    } else if (waited || cause != Cause::alloc || at->duration() >= limits::kHeldUp) {
      debt = {advanced_, cause,
              at->duration() + (debt.cause == cause && cause == Cause::alloc && !debt.launched_since ? debt.left : 0)};
    }
  }
}

void Attributor::spacing(Nanos until) {
  Debt& debt = debts_[timeline_.work[next_]->process];
  const Nanos length = std::max<Nanos>(std::min(until, rest_.end) - rest_.start, 0);
  if (debt.call != kNoIndex) {
    blame(debt.call, debt.cause, debt.launched_since ? std::min(until, rest_.start + debt.left) : until);
    debt.left = std::max<Nanos>(debt.left - length, 0);
  }
  emit(timeline_.work[next_].small_copy ? Cause::small_copies : Cause::launch_bound, until);
}

void Attributor::in_pause(Index call) {
  Debt& debt = debts_[timeline_.calls[call]->process];
  if (const Index awaited = pauses_.unseen_wait(call); awaited != kNoIndex && debt.call != call) {
    debt = {call, Cause::sync, timeline_.work[awaited]->end - timeline_.pause_before(call).start};
    blame(call, Cause::sync, timeline_.work[awaited]->end);
  }
  for (const HostPiece& piece : pauses_.pieces_before(call)) {
    if (piece.cause == Cause::launch_bound) {
      spacing(piece.time.end);
    } else if (piece.cause == Cause::sync) {
      debt = {call, Cause::sync, piece.time.length() + (debt.call == call ? debt.left : 0)};
      blame(call, Cause::sync, piece.time.end);
    } else {
      debt.left = std::max<Nanos>(debt.left - emit(piece.cause, piece.time.end, piece.stack), 0);
    }
  }
  spacing(timeline_.calls[call]->start);
}

void Attributor::in_call(Index call) {
  const Call& at = *timeline_.calls[call].call;
  if (at.end <= rest_.start) return;
  emit(Cause::cpu_starved,
       rest_.start + std::min(starved_in_call(timeline_, host_, dependencies_, call), at.end - rest_.start));
  const bool is_long = at.duration() >= pauses_.long_pause();
  const Debt& debt = debts_[at.process];
  if (at.kind == CallKind::load || (is_long && loading_.overlap(when(at)) > 0)) {
    blame(call, Cause::compile, at.end);
  } else if (const Cause cause = cause_of_waiting(call); cause != Cause::unknown) {
    const bool follows =
        cause == Cause::sync && debt.call != kNoIndex && !debt.launched_since && timeline_.calls[call].work == kNoIndex;
    blame(follows ? debt.call : call, follows ? debt.cause : cause, at.end);
  } else if (!is_long) {
    spacing(at.end);
  } else if (at.kind == CallKind::allocate_async || at.kind == CallKind::free_async) {
    blame(call, Cause::alloc, at.end);
  } else if (at.kind == CallKind::launch && (at.graph != 0 || timeline_.work[next_]->kind == OperationKind::graph)) {
    emit(Cause::launch_bound, at.end);
  } else {
    emit(shared_ ? Cause::shared_gpu : Cause::unknown, at.end);
  }
}

/// Why work that had been launched did not start.
Cause Attributor::cause_of_queued(Index work, Nanos length) const {
  const Work& item = timeline_.work[work];
  const Cause waiting = item.call != kNoIndex ? cause_of_waiting(item.call) : Cause::unknown;
  if (length >= limits::kTimeSlice && shared_) return Cause::shared_gpu;
  if (waiting == Cause::pageable_copy) return waiting;
  if (length > limits::kLongestDispatch) return Cause::unknown;
  if (dependencies_.work[work].held_by == Reason::default_stream) return Cause::streams_serialized;
  if (item.small_copy) return Cause::small_copies;
  if (item->direction == Direction::to_host && item->bytes.value_or(limits::kSmallCopyBytes) < limits::kSmallCopyBytes)
    return Cause::sync;
  return waiting != Cause::unknown ? waiting : Cause::launch_bound;
}

void Attributor::explain(Interval gap, Index next) {
  rest_ = gap;
  next_ = next;
  emit(Cause::startup, phases_.steady.start);
  if (rest_.start >= phases_.steady.end) emit(Cause::shutdown, kForever);
  // With no loop to tell start-up by, the way to each kernel's first run is start-up.
  if (phases_.step_starts.empty() && phases_.first_use[next]) emit(Cause::startup, kForever);
  if (rest_.length() <= 0) return;

  const Index launch = timeline_.work[next].call;
  if (launch != kNoIndex) {
    const bool own = dependencies_.calls[launch].waits_for_own_work;
    const Nanos launched = own ? timeline_.calls[launch]->start : timeline_.calls[launch]->end;
    std::vector<Index> chain;
    for (Index call = launch; launched > rest_.start && call != kNoIndex && timeline_.calls[call]->end > rest_.start;
         call = timeline_.calls[call].trigger) {
      chain.push_back(call);
    }
    if (!chain.empty() && timeline_.calls[chain.back()].trigger == kNoIndex)
      emit(Cause::unknown, timeline_.calls[chain.back()]->start);
    for (auto call = chain.rbegin(); call != chain.rend(); ++call) {
      advance_to(*call);
      in_pause(*call);
      if (*call != launch || !own) in_call(*call);
    }
    // The work's way to the GPU is part of whatever made it late.
    if (!chain.empty() && !own && rest_.length() <= limits::kLongestDispatch) spacing(kForever);
    if (own && rest_.length() <= limits::kLongestDispatch) blame(launch, cause_of_waiting(launch), kForever);
  }
  emit(cause_of_queued(next, rest_.length()), kForever);
}

/// A kernel that is compiled or loaded once or twice in the loop, as for the first evaluation, is late start-up.
void Attributor::demote_rare_compiling() {
  std::set<ptrdiff_t> occasions;
  for (const IdlePiece& piece : idle_.pieces) {
    if (piece.cause != Cause::compile) continue;
    occasions.insert(std::ranges::upper_bound(phases_.step_starts, piece.start) - phases_.step_starts.begin());
  }
  if (occasions.size() >= limits::kRecurring) return;
  for (IdlePiece& piece : idle_.pieces) {
    if (piece.cause == Cause::compile) piece.cause = Cause::startup;
  }
}

Idle Attributor::finish() {
  demote_rare_compiling();
  return std::move(idle_);
}

}  // namespace

Idle attribute_idle(const Timeline& timeline, const Phases& phases, const Host& host, const Pauses& pauses,
                    const Dependencies& dependencies, bool shared) {
  Attributor attributor(timeline, phases, host, pauses, dependencies, shared);
  Nanos reached = timeline.work[timeline.by_start.front()]->start;
  auto traced = timeline.traced.begin();
  for (const Index next : timeline.by_start) {
    const Interval gap{reached, timeline.work[next]->start};
    reached = std::max(reached, timeline.work[next]->end);
    if (gap.length() <= 0) continue;
    while (traced != timeline.traced.end() && traced->end <= gap.start) ++traced;
    for (auto part = traced; part != timeline.traced.end() && part->start < gap.end; ++part) {
      attributor.explain({std::max(gap.start, part->start), std::min(gap.end, part->end)}, next);
    }
  }
  return attributor.finish();
}

Nanos starved_in_call(const Timeline& timeline, const Host& host, const Dependencies& dependencies, Index call) {
  constexpr Nanos kReach = 20 * kMillisecond;
  const HostCall& at = timeline.calls[call];
  const CallNode& node = dependencies.calls[call];
  if (node.cost < limits::kShortestLongPause) return 0;
  const Used used = host.used(thread_of(at), {at->end - node.cost - kReach, at->end + kReach});
  if (used.starvation() < limits::kStarved) return 0;
  // These calls have real work to do, which starvation only stretches. The others return at once when they can run.
  const bool works = node.wait == Wait::allocation || node.wait == Wait::pageable || at->kind == CallKind::load;
  return static_cast<Nanos>(works ? used.starvation() * static_cast<double>(node.cost)
                                  : std::min(used.queued, static_cast<double>(node.cost)));
}

bool serves_small_copy(const Timeline& timeline, Index call) {
  const HostCall& at = timeline.calls[call];
  const Index work = at.work != kNoIndex || at.previous == kNoIndex ? at.work : timeline.calls[at.previous].work;
  return work != kNoIndex && timeline.work[work].small_copy;
}

}  // namespace gpuwhy
