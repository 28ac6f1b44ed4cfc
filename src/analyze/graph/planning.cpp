#include "analyze/graph/planning.hpp"

#include <set>
#include <unordered_set>

#include "analyze/thresholds.hpp"
#include "base/text.hpp"
#include "model/call_kinds.hpp"

namespace gpuwhy {
namespace {

/// Other threads make no more calls than this between two of a library call's own.
constexpr Index kMostCallsBetween = 256;

/// A few samples of one call can be torn, or fall just outside it.
constexpr double kInOneCall = 0.8;

bool loads_code(const Timeline& timeline, Index call) {
  const HostCall& at = timeline.calls[call];
  return at->kind == CallKind::load && !contains(timeline.recording.text(at->name), "Graph");
}

bool takes_memory(CallKind kind) { return kind == CallKind::allocate || kind == CallKind::allocate_async; }
bool returns_memory(CallKind kind) { return kind == CallKind::free || kind == CallKind::free_async; }
bool manages_memory(CallKind kind) { return takes_memory(kind) || returns_memory(kind); }

uint64_t kernel_and_shape(const Work& item) {
  return static_cast<uint64_t>(item.signature) << 32U | static_cast<uint64_t>(item->shape);
}

/// For each of the work: no earlier work has both its kernel and its shape.
std::vector<bool> new_shapes(const Timeline& timeline) {
  std::unordered_set<uint64_t> seen;
  std::vector<bool> is_new;
  is_new.reserve(timeline.work.size());
  for (const Work& item : timeline.work) is_new.push_back(seen.insert(kernel_and_shape(item)).second);
  return is_new;
}

}  // namespace

/// The end of a pause, for as long as the thread is in one place.
struct Planning::Stay {
  StackId stack{};  ///< None where the thread was not seen to compute there.
  Nanos from = 0;
};

/// Work between two events, and the wait for them.
struct Planning::Trial {
  Index first = 0;
  std::multiset<uint64_t> kernels;
};

Planning::Planning(const Timeline& timeline, Nanos long_pause)
    : timeline_(timeline), host_(timeline.segment.host), long_pause_(long_pause) {
  find_plans();
  find_tuning();
}

Nanos Planning::planned_from(Index call) const {
  const auto found = planned_from_.find(call);
  return found != planned_from_.end() ? found->second : kForever;
}

/// What stays the same during one call into a library: the innermost Python frame, or the native line that made it.
FrameId Planning::place_of(StackId stack) const {
  if (stack == StackId::none) return FrameId::none;
  const FrameId innermost = timeline_.recording.stacks[stack].frame;
  return timeline_.recording.frames[innermost].language == Language::python ? innermost : host_.stacks().where(stack);
}

Index Planning::next_in_thread(Index call) const {
  const size_t end = std::min<size_t>(call + kMostCallsBetween, timeline_.calls.size());
  for (Index next = call + 1; next < end; ++next) {
    if (timeline_.calls[next].previous == call) return next;
  }
  return kNoIndex;
}

Index Planning::kernel_after(Index call) const {
  for (; call != kNoIndex; call = next_in_thread(call)) {
    const HostCall& at = timeline_.calls[call];
    if (at->kind == CallKind::launch) return at.work;
    if (at->kind != CallKind::load && at->kind != CallKind::memset && !manages_memory(at->kind)) break;
  }
  return kNoIndex;
}

Planning::Stay Planning::last_stay(Index call) const {
  const Interval pause = timeline_.pause_before(call);
  const auto activities = host_.during(thread_of(timeline_.calls[call]), pause);
  Stay stay{.from = pause.start};
  for (auto activity = activities.rbegin(); activity != activities.rend(); ++activity) {
    if (activity->stack == StackId::none) continue;
    const Frame& innermost = timeline_.recording.frames[timeline_.recording.stacks[activity->stack].frame];
    // Python's frames do not show a built-in function, so only a native frame is sure to be the user's own code.
    const bool own_code = innermost.user && innermost.language == Language::native;
    const bool stays = stay.stack == StackId::none ? activity->cause == Cause::host_compute
                                                   : place_of(activity->stack) == place_of(stay.stack);
    if (!stays || own_code) {
      if (activity != activities.rbegin()) stay.from = activity[-1].time;
      break;
    }
    stay.stack = activity->stack;
  }
  return stay;
}

void Planning::find_plans() {
  struct Pause {
    Index call;
    Stay stay;
    bool loads;
  };
  struct Outcomes {
    Tally<bool> new_code;  ///< The time of its long pauses, by whether they end in code or a shape that is new.
    size_t loads = 0;
  };
  std::vector<Pause> pauses;
  std::map<FrameId, Outcomes> places;
  std::vector<bool> is_new;
  for (Index call = 0; call < timeline_.calls.size(); ++call) {
    const Interval pause = timeline_.pause_before(call);
    if (pause.length() < long_pause_) continue;
    const Stay stay = last_stay(call);
    if (stay.stack == StackId::none) continue;
    const bool loads = loads_code(timeline_, call);
    bool new_shape = false;
    // Any code may come before a kernel in a new shape. Only inside a framework's operator is it that kernel's plan.
    if (!loads && pause.end - stay.from >= limits::kLongestDispatchPause && host_.stacks().is_dispatching(stay.stack)) {
      if (is_new.empty()) is_new = new_shapes(timeline_);
      const Index kernel = kernel_after(call);
      new_shape = kernel != kNoIndex && is_new[kernel];
    }
    Outcomes& outcomes = places[place_of(stay.stack)];
    outcomes.new_code.add(loads || new_shape, pause.end - stay.from);
    outcomes.loads += loads ? 1 : 0;
    if (loads || new_shape) pauses.push_back({call, stay, loads});
  }

  std::map<Host::Thread, bool> sampled_itself;
  for (const auto& [call, stay, loads] : pauses) {
    const HostCall& at = timeline_.calls[call];
    const auto [own, added] = sampled_itself.try_emplace(thread_of(at));
    if (added) own->second = host_.owner_of(thread_of(at)) == thread_of(at);
    const StackId site = own->second ? host_.site_of(*at.call) : StackId::none;
    if (site != StackId::none && place_of(site) != place_of(stay.stack)) continue;
    // With no stack on the call, the samples may be of the code before it. That is as slow when nothing new follows.
    const Outcomes& outcomes = places[place_of(stay.stack)];
    const bool by_habit = outcomes.new_code.share(true) > 0.5 &&
                          (host_.stacks().is_dispatching(stay.stack) || outcomes.loads >= limits::kRecurring);
    if (by_habit || (loads && site != StackId::none)) mark_plan(call, stay.from);
  }
}

/// The driver goes on preparing what was loaded until its first launch.
void Planning::mark_plan(Index call, Nanos from) {
  planned_from_[call] = from;
  const Index kernel = kernel_after(call);
  while (kernel != kNoIndex && call != timeline_.work[kernel].call && (call = next_in_thread(call)) != kNoIndex)
    planned_from_.try_emplace(call, timeline_.pause_before(call).start);
}

std::optional<Planning::Trial> Planning::trial_ending_at(Index sync) const {
  const std::vector<HostCall>& calls = timeline_.calls;
  Index call = calls[sync].previous;
  if (call == kNoIndex || calls[call]->kind != CallKind::event_record) return std::nullopt;
  Trial trial;
  for (call = calls[call].previous; call != kNoIndex && calls[call].work != kNoIndex; call = calls[call].previous) {
    const Work& item = timeline_.work[calls[call].work];
    if (item->crosses_link()) return std::nullopt;
    trial.kernels.insert(kernel_and_shape(item));
  }
  if (call == kNoIndex || calls[call]->kind != CallKind::event_record || trial.kernels.empty()) return std::nullopt;
  trial.first = call;
  return trial;
}

/// With what prepares it: its code, its workspace, and a run to warm up. That reaches back to `earlier` at most.
Index Planning::start_of(const Trial& trial, Index earlier) const {
  std::multiset<uint64_t> warm_up = trial.kernels;
  Index first = trial.first;
  for (Index call = timeline_.calls[first].previous; call != kNoIndex && call != earlier;
       call = timeline_.calls[call].previous) {
    const HostCall& at = timeline_.calls[call];
    const bool prepares = at.work != kNoIndex
                              ? !warm_up.extract(kernel_and_shape(timeline_.work[at.work])).empty()
                              : is_synchronize(at->kind) || manages_memory(at->kind) || loads_code(timeline_, call);
    if (!prepares) break;
    first = call;
  }
  return first;
}

/// A program that times its own kernels records the events on other lines than it launches on.
bool Planning::is_one_call(Index first, Index last) const {
  std::set<FrameId> places;
  for (Index call = last; call != kNoIndex && call >= first; call = timeline_.calls[call].previous) {
    const HostCall& at = timeline_.calls[call];
    if (at->kind == CallKind::launch || at->kind == CallKind::event_record)
      places.insert(place_of(host_.site_of(*at.call)));
  }
  places.erase(FrameId::none);
  if (!places.empty()) return places.size() == 1;

  Tally<FrameId> sampled;
  bool in_operator = false;
  for (const Activity& activity :
       host_.during(thread_of(timeline_.calls[last]), {timeline_.calls[first]->start, timeline_.calls[last]->end})) {
    if (activity.stack == StackId::none) continue;
    sampled.add(place_of(activity.stack));
    in_operator |= host_.stacks().is_dispatching(activity.stack);
  }
  if (!sampled.empty() && sampled.share(sampled.top()) < kInOneCall) return false;
  return in_operator || planned_from_.contains(first) || (sampled.empty() && loads_code(timeline_, first));
}

void Planning::find_tuning() {
  struct Series {
    Index first = kNoIndex, last = kNoIndex;
    std::set<std::multiset<uint64_t>> candidates;
  };
  std::map<Host::Thread, Series> threads;
  const auto close = [&](const Series& series) {
    if (series.candidates.size() >= limits::kRecurring && is_one_call(series.first, series.last))
      mark_tuning(series.first, series.last);
  };
  for (Index call = 0; call < timeline_.calls.size(); ++call) {
    const HostCall& at = timeline_.calls[call];
    if (host_.stacks().purpose(at->stack) == Role::compiling) mark(call);
    std::optional<Trial> trial = is_synchronize(at->kind) ? trial_ending_at(call) : std::nullopt;
    if (!trial) continue;
    Series& series = threads[thread_of(at)];
    const Index first = start_of(*trial, series.last);
    if (series.last == kNoIndex || timeline_.calls[first].previous != series.last)
      close(std::exchange(series, {.first = first}));
    series.last = call;
    series.candidates.insert(std::move(trial->kernels));
  }
  for (const auto& [thread, series] : threads) close(series);
}

void Planning::mark(Index call) {
  tunes_.resize(timeline_.calls.size());
  tunes_[call] = true;
}

void Planning::mark_tuning(Index first, Index last) {
  const std::vector<HostCall>& calls = timeline_.calls;
  for (Index next = next_in_thread(last); next != kNoIndex && manages_memory(calls[next]->kind);
       next = next_in_thread(next))
    last = next;
  int freed = 0;
  for (Index call = last; call != kNoIndex && call >= first; call = calls[call].previous) {
    mark(call);
    if (call != first) planned_from_.try_emplace(call, timeline_.pause_before(call).start);
    freed += returns_memory(calls[call]->kind) ? 1 : takes_memory(calls[call]->kind) ? -1 : 0;
  }
  const Interval before = timeline_.pause_before(first);
  if (loads_code(timeline_, first) && host_.during(thread_of(calls[first]), before).empty())
    planned_from_.try_emplace(first, before.start);

  // To make room for workspaces, a tuner empties the framework's cache, which then has to grow again.
  for (Index call = last + 1; freed > 0 && call < calls.size(); ++call) {
    if (calls[call]->process != calls[last]->process) continue;
    if (returns_memory(calls[call]->kind)) break;
    if (!takes_memory(calls[call]->kind)) continue;
    mark(call);
    --freed;
  }
}

}  // namespace gpuwhy
