#include "analyze/graph/dependencies.hpp"

#include <deque>
#include <map>
#include <set>
#include <unordered_map>

#include "analyze/thresholds.hpp"
#include "model/call_kinds.hpp"

namespace gpuwhy {
namespace {

/// Of the things that one node waits for, only the last to end can matter.
constexpr size_t kMostEdges = 8;

bool launches_block(const Timeline& timeline, ProcessId process) {
  if (const auto value = timeline.recording.fact("env.CUDA_LAUNCH_BLOCKING", process)) return *value == "1";
  // Other tools' files do not hold the variable, but it shows: each kernel runs inside its launch.
  Tally<bool> blocked;
  for (const Index i : timeline.long_kernels) {
    const Work& item = timeline.work[i];
    if (item->process != process || item.call == kNoIndex) continue;
    const HostCall& call = timeline.calls[item.call];
    blocked.add(call->start <= item->start + limits::kClockSkew && call->end >= item->end);
  }
  return blocked.total() >= 20 && blocked.share(true) > 0.98;
}

/// Follows the state of the streams and events through the calls, in their order.
class Builder {
 public:
  Builder(const Timeline& timeline, const Pauses& pauses, Dependencies& out)
      : timeline_(timeline),
        recording_(timeline.recording),
        pauses_(pauses),
        out_(out),
        heads_(recording_.streams.size() + 1) {}

  void begin_call(Index call);
  void add_work(Index index);
  void end_call(Index call);

 private:
  using Edges = std::vector<Edge>;

  struct ProcessState {
    bool launches_block = false;
    std::set<StreamId> active;                        ///< Used since the process last waited for all of them.
    std::map<uint32_t, std::set<StreamId>> blocking;  ///< By context: used since its legacy stream was.
    std::map<uint32_t, StreamId> legacy;
    std::unordered_map<uint32_t, Edges> events;
    std::unordered_map<uint32_t, Index> channels;
    Index last_upload = kNoIndex;
    Index last_download = kNoIndex;
    std::deque<std::pair<Index, double>> resident;  ///< The latest kernels that fit the GPU together.
    double resident_share = 0;
  };

  ProcessState& state_of(ProcessId process);
  const Operation& operation(Index work) const { return *timeline_.work[work].operation; }
  Edges& heads_of(StreamId stream) { return heads_[recording_.streams.has(stream) ? static_cast<size_t>(stream) : 0]; }
  Wait wait_of(const HostCall& call);
  void want(Index from, Reason reason);
  void want_heads(StreamId stream, Reason reason);
  void want_implied_by_default_stream(ProcessState& state, StreamId stream);
  void want_resources(ProcessState& state, Index index);
  void want_all(ProcessState& state);
  void keep_latest(Edges& edges) const;
  void settle_work(ProcessState& state, Index index);
  void settle_call(Index call);

  template <class Node>
  void commit(Node& node) {
    node.first_edge = static_cast<Index>(out_.edges.size());
    node.edges = static_cast<uint16_t>(wanted_.size());
    for (const Edge& edge : wanted_) out_.edges.push_back(edge);
    wanted_.clear();
  }

  const Timeline& timeline_;
  const Recording& recording_;
  const Pauses& pauses_;
  Dependencies& out_;
  std::map<ProcessId, ProcessState> processes_;
  ProcessId process_{};  ///< Whose `state_` is, which was needed last.
  ProcessState* state_ = nullptr;
  std::vector<Edges> heads_;  ///< What the next work in each stream must follow.
  Edges wanted_;
};

Builder::ProcessState& Builder::state_of(ProcessId process) {
  if (state_ != nullptr && process == process_) return *state_;
  const auto [entry, added] = processes_.try_emplace(process);
  if (added) entry->second.launches_block = launches_block(timeline_, process);
  process_ = process;
  return *(state_ = &entry->second);
}

void Builder::want(Index from, Reason reason) {
  if (from != kNoIndex && std::ranges::find(wanted_, from, &Edge::from) == wanted_.end())
    wanted_.push_back({0, from, reason});
}

void Builder::want_heads(StreamId stream, Reason reason) {
  for (const Edge& head : heads_of(stream)) want(head.from, reason == Reason::stream ? head.reason : reason);
}

void Builder::want_all(ProcessState& state) {
  for (const StreamId stream : state.active) want_heads(stream, Reason::stream);
}

void Builder::keep_latest(Edges& edges) const {
  if (edges.size() <= kMostEdges) return;
  std::ranges::sort(edges, std::greater<>(), [&](const Edge& edge) {
    return std::pair(edge.reason == Reason::stream || edge.reason > Reason::default_stream, operation(edge.from).end);
  });
  edges.resize(kMostEdges);
}

Wait Builder::wait_of(const HostCall& call) {
  const Operation* own = call.work != kNoIndex ? &operation(call.work) : nullptr;
  if (is_synchronize(call->kind)) return Wait::sync;
  switch (call->kind) {
    case CallKind::allocate:
    case CallKind::free: return Wait::allocation;
    case CallKind::launch:
      return own != nullptr && state_of(call->process).launches_block ? Wait::blocking_launch : Wait::none;
    case CallKind::copy:
    case CallKind::copy_async:
      if (own == nullptr || !own->crosses_link()) return Wait::none;
      if (own->pageable() && own->bytes.value_or(0) >= limits::kSmallCopyBytes) return Wait::pageable;
      // A small pageable upload returns once it is staged.
      if (own->pageable() ? own->direction == Direction::to_host : call->kind == CallKind::copy) return Wait::sync;
      return Wait::none;
    default: return Wait::none;
  }
}

void Builder::begin_call(Index call) {
  const HostCall& at = timeline_.calls[call];
  CallNode& node = out_.calls[call];
  node.wait = wait_of(at);
  node.waits_for_own_work = node.wait != Wait::none && at.work != kNoIndex && at->end >= operation(at.work).start;
  if (node.waits_for_own_work) return;

  if (node.wait == Wait::none && at->duration() < limits::kHeldUp) {
    node.cost = std::max<Nanos>(at->duration(), 0);
    return;
  }
  ProcessState& state = state_of(at->process);
  const bool target_known =
      at->kind == CallKind::sync_stream ? at.stream != StreamId::none : state.events.contains(at.event);
  if (at->kind == CallKind::sync_stream && target_known) {
    want_heads(at.stream, Reason::stream);
    if (recording_.streams[at.stream].kind == StreamKind::legacy_default) {
      for (const StreamId other : state.blocking[recording_.streams[at.stream].context])
        want_heads(other, Reason::stream);
    }
  } else if (at->kind == CallKind::sync_event && target_known) {
    wanted_ = state.events[at.event];
  } else if ((node.wait == Wait::sync && at.work == kNoIndex) || at->kind == CallKind::free) {
    want_all(state);
    // The latest stream stays, so that a later sync still waits for something where this one is taken out.
    if (at->kind == CallKind::sync_device && state.active.size() > kMostEdges) state.active.clear();
  }
  settle_call(call);
}

void Builder::end_call(Index call) {
  const HostCall& at = timeline_.calls[call];
  ProcessState& state = state_of(at->process);
  if (out_.calls[call].waits_for_own_work) {
    for (Index own = at.work; own < timeline_.work.size() && timeline_.work[own].call == call; ++own) {
      wanted_.push_back({0, own, Reason::stream});
    }
    settle_call(call);
  } else if (at->kind == CallKind::event_record && at.event != 0) {
    state.events[at.event] = heads_of(at.stream);
  } else if (at->kind == CallKind::stream_wait && at.stream != StreamId::none && state.events.contains(at.event)) {
    want_heads(at.stream, Reason::stream);
    for (const Edge& edge : state.events[at.event]) want(edge.from, Reason::event);
    keep_latest(wanted_);
    heads_of(at.stream) = wanted_;
    wanted_.clear();
  }
}

void Builder::settle_call(Index call) {
  const Call& at = *timeline_.calls[call].call;
  CallNode& node = out_.calls[call];
  if (!node.waits_for_own_work) {
    std::erase_if(wanted_, [&](const Edge& edge) { return operation(edge.from).end > at.end + limits::kClockSkew; });
  }
  keep_latest(wanted_);
  Nanos ready = at.start;
  for (const Edge& edge : wanted_) ready = std::max(ready, operation(edge.from).end);

  // A long call that no rule explains, and that returns as work ends, waited for that work: the queue was full, the
  // driver needed the GPU, or a sync's target is unknown. Allocating and loading are slow of themselves.
  const bool slow_itself = node.wait == Wait::allocation || node.wait == Wait::pageable || at.kind == CallKind::load;
  if (at.end - ready >= limits::kHeldUp && !slow_itself && !node.waits_for_own_work) {
    const Index last = pauses_.last_to_end(at.process, {ready, at.end + limits::kWakeUp}, call);
    const bool gpu_busy = timeline_.busy.overlap(when(at)) * 2 > at.duration();
    if (last != kNoIndex && (gpu_busy || node.wait == Wait::sync)) {
      want(last, Reason::stream);
      ready = operation(last).end;
      if (node.wait == Wait::none) node.wait = Wait::queue;
    }
  }

  const Nanos after_ready = at.end - ready;
  node.cost =
      std::max<Nanos>(node.wait == Wait::queue ? std::min(after_ready, limits::kLaunchLatency) : after_ready, 0);
  for (Edge& edge : wanted_) edge.lag = ready > at.start ? after_ready : std::min(after_ready, limits::kWakeUp);
  commit(node);
}

void Builder::want_implied_by_default_stream(ProcessState& state, StreamId id) {
  const Stream& stream = recording_.streams[id];
  if (stream.kind == StreamKind::legacy_default) {
    state.legacy[stream.context] = id;
    for (const StreamId other : std::exchange(state.blocking[stream.context], {}))
      want_heads(other, Reason::default_stream);
  } else if (stream.kind == StreamKind::blocking) {
    state.blocking[stream.context].insert(id);
    if (state.legacy.contains(stream.context)) want_heads(state.legacy[stream.context], Reason::default_stream);
  }
}

void Builder::want_resources(ProcessState& state, Index index) {
  const Operation& own = operation(index);
  // A resource is wanted even where another reason already names the same work, since that one may be taken out.
  const auto want_resource = [&](Index from, Reason reason) {
    if (from != kNoIndex && operation(from).stream != own.stream) wanted_.push_back({0, from, reason});
  };
  if (own.crosses_link()) {
    const bool one_engine = recording_.devices[timeline_.device].copy_engines.value_or(2) < 2;
    Index& last = own.direction == Direction::to_device || one_engine ? state.last_upload : state.last_download;
    want_resource(std::exchange(last, index), Reason::copy_engine);
  } else if (const double share = multiprocessor_share(recording_, own); share > 0) {
    constexpr size_t kMostResident = 128;
    Index displaced = kNoIndex;
    while (!state.resident.empty() &&
           (state.resident_share + share > 1.001 || state.resident.size() >= kMostResident)) {
      displaced = state.resident.front().first;
      state.resident_share -= state.resident.front().second;
      state.resident.pop_front();
    }
    state.resident.emplace_back(index, share);
    state.resident_share += share;
    want_resource(displaced, Reason::multiprocessors);
  }
}

void Builder::add_work(Index index) {
  const Work& item = timeline_.work[index];
  ProcessState& state = state_of(item->process);
  want_heads(item->stream, Reason::stream);
  // The nodes of a graph, and work with no known launch, keep their distance from what came before.
  if (index > 0 && (item.call == kNoIndex || timeline_.work[index - 1].call == item.call))
    want(index - 1, Reason::stream);
  want_implied_by_default_stream(state, item->stream);
  want_resources(state, index);
  std::erase_if(wanted_, [&](const Edge& edge) {
    const bool may_overlap = edge.reason == Reason::stream || edge.reason > Reason::default_stream;
    const Operation& before = operation(edge.from);
    return may_overlap ? before.start > item->start : before.end > item->start + limits::kWakeUp;
  });
  keep_latest(wanted_);
  settle_work(state, index);
  heads_of(item->stream).assign(1, {0, index, Reason::stream});
  state.active.insert(item->stream);
}

void Builder::settle_work(ProcessState& state, Index index) {
  const Work& item = timeline_.work[index];
  WorkNode& node = out_.work[index];
  Nanos launched = -kForever;
  if (item.call != kNoIndex) {
    launched =
        out_.calls[item.call].waits_for_own_work ? timeline_.calls[item.call]->start : timeline_.calls[item.call]->end;
  }
  Nanos ready = launched + limits::kLaunchLatency;
  Edge* binding = nullptr;
  for (Edge& edge : wanted_) {
    edge.lag = std::min(item->start - operation(edge.from).end, limits::kQueuedGap);
    const Nanos allows = operation(edge.from).end + edge.lag;
    if (allows > ready) {
      ready = allows;
      binding = &edge;
    }
  }

  // Work that was free to start, and started only as another stream's in the same hardware queue did, was behind it.
  const Index ahead = item->channel != 0
                          ? std::exchange(state.channels.try_emplace(item->channel, kNoIndex).first->second, index)
                          : kNoIndex;
  if (ahead != kNoIndex && operation(ahead).stream != item->stream && item->start - ready >= limits::kHeldUp &&
      std::min(std::abs(item->start - operation(ahead).start), std::abs(item->start - operation(ahead).end)) <=
          limits::kLongestDispatch) {
    binding = &wanted_.emplace_back(Edge{0, ahead, Reason::queue});
  }

  // Work that sat on an idle GPU waited for something unseen. An earlier launch would not hide that behind other work.
  if (binding == nullptr && item.call != kNoIndex && !out_.calls[item.call].waits_for_own_work &&
      item->start - launched >= limits::kTimeSlice &&
      timeline_.busy.overlap({item->start - limits::kTimeSlice, item->start}) == 0) {
    if (const Index last = pauses_.last_to_end(item->process, {-kForever, item->start}, item.call); last != kNoIndex)
      wanted_.push_back({item->start - std::max(operation(last).end, launched), last, Reason::stream});
  }

  if (binding != nullptr) binding->lag = item->start - operation(binding->from).end;
  node.held_by = binding != nullptr ? binding->reason : Reason::launch;
  node.latency = binding != nullptr ? std::min(item->start - launched, limits::kLaunchLatency) : item->start - launched;

  // No fix takes away the time of lost work.
  if (!timeline_.holes.empty()) {
    const Index last = pauses_.last_to_end(item->process, {-kForever, item->start}, item.after);
    const Nanos lost = last != kNoIndex ? timeline_.holes.overlap({operation(last).end, item->start}) : 0;
    if (lost > 0 && last < index) wanted_.push_back({lost, last, Reason::stream});
  }
  commit(node);
}

}  // namespace

Dependencies::Dependencies(const Timeline& timeline, const Pauses& pauses)
    : work(timeline.work.size()), calls(timeline.calls.size()) {
  edges.reserve(2 * timeline.work.size());
  Builder builder(timeline, pauses, *this);
  timeline.walk([&](Index call) { builder.begin_call(call); }, [&](Index item) { builder.add_work(item); },
                [&](Index call) { builder.end_call(call); });
}

double multiprocessor_share(const Recording& recording, const Operation& operation) {
  if (operation.kind != OperationKind::kernel) return operation.kind == OperationKind::graph ? 1 : 0;
  const double share = ratio(recording.shapes[operation.shape].blocks(),
                             recording.devices[operation.device].multiprocessors.value_or(0));
  return share > 0 ? std::min(share, 1.0) : 1;
}

}  // namespace gpuwhy
