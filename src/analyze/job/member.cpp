#include "analyze/job/member.hpp"

#include <unordered_map>

#include "analyze/job/limits.hpp"
#include "analyze/kernel_names.hpp"
#include "base/text.hpp"
#include "model/launches.hpp"

namespace gpuwhy::job {
namespace {

constexpr size_t kMostHabits = 24;

/// A sample stands for the time until the next, unless sampling paused.
constexpr Nanos kLongestSampleGap = 50 * kMillisecond;

constexpr std::string_view kDataParallel = "torch/nn/parallel/distributed.py";

bool is_wait_for_gpu(CallKind kind) {
  return kind == CallKind::sync_device || kind == CallKind::sync_stream || kind == CallKind::sync_event ||
         kind == CallKind::copy || kind == CallKind::copy_async || kind == CallKind::free;
}

class Meter {
 public:
  Meter(const MemberEvidence& evidence, Member& member)
      : evidence_(evidence), recording_(evidence.recording), member_(member), lines_(evidence.host.stacks()) {}

  void run(size_t most_collectives);

 private:
  void sort_operations();
  void measure_collectives(size_t most);
  void measure_idle();
  void measure_host();

  const MemberEvidence& evidence_;
  const Recording& recording_;
  Member& member_;
  std::vector<const Operation*> collectives_;
  std::vector<const Operation*> others_;
  IntervalSet kernels_;  ///< But for collectives, as is `work_`.
  IntervalSet work_;
  IntervalSet compared_;
  LineTally lines_;
  Tally<std::pair<Cause, FrameId>> habits_;
};

void Meter::sort_operations() {
  std::unordered_map<StringId, bool> known;
  for (const Operation& operation : recording_.operations) {
    if (operation.process != evidence_.process || operation.device != evidence_.device) continue;
    const auto [collective, added] = known.try_emplace(operation.name);
    if (added) collective->second = is_collective(recording_.text(operation.name));
    const bool kernel = operation.kind == OperationKind::kernel;
    if (kernel && collective->second) {
      collectives_.push_back(&operation);
      continue;
    }
    others_.push_back(&operation);
    work_.append(when(operation));
    if (kernel) kernels_.append(when(operation));
  }
}

void Meter::measure_collectives(size_t most) {
  const CallIndex calls(recording_);
  IntervalSet host_waits;
  for (const Call& call : recording_.calls) {
    if (call.process == evidence_.process && is_wait_for_gpu(call.kind)) host_waits.append(when(call));
  }
  // A collective that ends before the host has launched what follows it holds nothing up, unless the host waits for it.
  const auto holds_up = [&](const Operation& collective) {
    if (host_waits.overlap({collective.end - limits::kClockSkew, collective.end}) > 0) return true;
    const auto next = std::ranges::lower_bound(others_, collective.end, {}, &Operation::start);
    const Index launch = next != others_.end() ? calls.launch_of(**next) : kNoIndex;
    return launch == kNoIndex || recording_.calls[launch].start < collective.end;
  };

  const size_t first_kept = collectives_.size() - std::min(most, collectives_.size());
  if (first_kept > 0) compared_ = compared_.intersect(IntervalSet({{collectives_[first_kept]->start, kForever}}));
  const auto share = [&](Nanos time) { return ratio(time, compared_.length()); };
  Nanos counted = -kForever;  // So that collectives that overlap count once.
  for (size_t i = 0; i < collectives_.size(); ++i) {
    const Operation& operation = *collectives_[i];
    const Interval own{std::max(operation.start, counted), std::max(operation.end, counted)};
    counted = own.end;
    const Nanos hidden = kernels_.overlap(own);
    member_.comm_ns += own.length();
    member_.hidden_ns += hidden;
    if (i < first_kept) continue;

    const auto after = std::ranges::lower_bound(kernels_.intervals(), own.end, {}, &Interval::start);
    const Nanos computed = after != kernels_.begin() ? std::clamp((after - 1)->end, own.start, own.end) : own.start;
    const Collective& kept = member_.collectives.emplace_back(
        Collective{.start = operation.start,
                   .end = operation.end,
                   .exposed = own.length() - hidden,
                   .tail = own.end - computed,
                   .kind = static_cast<uint32_t>(std::hash<std::string>()(recording_.text(operation.name))),
                   .steady = compared_.overlap(own) * 2 > own.length()});
    if (!kept.steady) continue;
    member_.hidden += share(hidden);
    member_.exposed += share(kept.exposed);
    if (holds_up(operation)) member_.holding += share(kept.exposed);
    if (const Index launch = calls.launch_of(operation); launch != kNoIndex) {
      const Call& call = recording_.calls[launch];
      if (const StackId site = evidence_.host.site_of(call); site != StackId::none) {
        lines_.add(site, kept.exposed);
      } else {
        for (const Activity& activity : evidence_.host.during({call.process, call.thread}, when(call)))
          lines_.add(activity.stack, kept.exposed);
      }
    }
  }
  std::ranges::stable_sort(member_.collectives, {}, &Collective::end);
}

void Meter::measure_idle() {
  for (const IdlePiece& piece : evidence_.trace.idle) {
    const Nanos time = piece.process == evidence_.process ? compared_.overlap(when(piece)) : 0;
    if (time > 0)
      habits_.add({piece.cause, evidence_.host.stacks().where(piece.stack)}, ratio(time, compared_.length()));
  }
}

// The GPU's idle time cannot stand in for this: where ranks share a card, it is idle only when all of them are.
void Meter::measure_host() {
  const auto activities = evidence_.host.during(evidence_.thread, evidence_.trace.steady);
  Tally<std::pair<Cause, FrameId>> doing;
  Nanos all = 0;
  Nanos waiting = 0;
  for (size_t i = 0; i + 1 < activities.size(); ++i) {
    const Activity& activity = activities[i];
    if (!compared_.contains(activity.time)) continue;
    const Nanos weight = std::min(activities[i + 1].time - activity.time, kLongestSampleGap);
    ++member_.host_samples;
    all += weight;
    if (work_.contains(activity.time)) continue;
    if (evidence_.waits(activity)) {
      waiting += weight;
      lines_.add(activity.stack, weight);
    } else {
      doing.add({activity.cause, evidence_.host.stacks().where(activity.stack)}, weight);
    }
  }
  member_.holding = member_.exposed = ratio(waiting, all);
  for (const auto& [habit, time] : doing) habits_.add(habit, ratio(time, all));
}

void Meter::run(size_t most_collectives) {
  // A rank whose collectives were lost would seem to wait for no one, and so be taken for the straggler.
  if (ratio(evidence_.trace.steady_holes_ns, evidence_.trace.steady_ns) >= limits::kFinding) return;
  sort_operations();
  compared_ = evidence_.trace.traced.intersect(IntervalSet({evidence_.trace.steady}));
  if (collectives_.empty()) {
    measure_host();
    if (member_.host_samples < limits::kFewestHostSamples) return;
  } else {
    measure_collectives(most_collectives);
    measure_idle();
  }
  member_.compared_ns = compared_.length();
  member_.working = ratio(work_.intersect(compared_).length(), compared_.length());
  member_.comm_line = place_of(recording_, lines_.top());
  for (const auto& [habit, share] : habits_.ranked()) {
    if (member_.habits.size() < kMostHabits)
      member_.habits.push_back({habit.first, place_of(recording_, habit.second), share});
  }
}

}  // namespace

Place place_of(const Recording& recording, FrameId id) {
  if (!recording.frames.has(id)) return {};
  const Frame& frame = recording.frames[id];
  return {describe(recording, id),
          recording.text(frame.file),
          recording.text(frame.function),
          recording.text(frame.source),
          recording.text(frame.module),
          frame.line,
          id};
}

RankWaits::RankWaits(const Recording& recording) : kinds_(recording.stacks.size() + 1) {
  // DistributedDataParallel waits for the gradients of other ranks at the end of the backward pass.
  const bool data_parallel = std::ranges::any_of(
      recording.frames.rows(), [&](const Frame& frame) { return recording.text(frame.file).ends_with(kDataParallel); });
  for (const StackId id : recording.stacks.ids()) {
    const Stack& stack = recording.stacks[id];
    const Frame& frame = recording.frames[stack.frame];
    const std::string& file = recording.text(frame.file);
    Kind& kind = kinds_[static_cast<size_t>(id)];
    // The user's model runs inside DistributedDataParallel's frames, so only the innermost of those counts.
    const bool inherits =
        stack.caller < id && !frame.user &&
        !recording.text(recording.frames[recording.stacks[stack.caller].frame].file).ends_with(kDataParallel);
    if (inherits) kind = at(stack.caller);
    if (starts_with_any(base_name(recording.text(frame.module)), {"libmpi", "libgloo"})) {
      kind = Kind::spins;
    } else if (file.ends_with("torch/distributed/distributed_c10d.py") || file.ends_with(kDataParallel) ||
               contains(file, "/horovod/") ||
               (data_parallel && recording.text(frame.function) == "backward" &&
                file.ends_with("torch/autograd/__init__.py"))) {
      kind = Kind::blocks;
    }
  }
}

bool RankWaits::operator()(const Activity& activity) const {
  const bool blocked = activity.state != ThreadState::running && activity.state != ThreadState::collecting_garbage &&
                       activity.state != ThreadState::gil;
  return blocked ? when_blocked(activity.stack) : at(activity.stack) == Kind::spins;
}

Member measure(const MemberEvidence& evidence, size_t most_collectives) {
  Member member;
  Meter(evidence, member).run(most_collectives);
  return member;
}

Member join(const std::vector<Member>& parts) {
  Member whole;
  for (const Member& part : parts) whole.compared_ns += part.compared_ns;
  std::map<std::pair<Cause, FrameId>, Habit> habits;
  double longest_comm = 0;
  for (const Member& part : parts) {
    const double weight = ratio(part.compared_ns, whole.compared_ns);
    whole.collectives.insert(whole.collectives.end(), part.collectives.begin(), part.collectives.end());
    if (weight == 0) continue;
    whole.host_samples += part.host_samples;
    for (const auto share : {&Member::working, &Member::exposed, &Member::hidden, &Member::holding})
      whole.*share += weight * part.*share;
    for (const Habit& habit : part.habits) {
      habits.try_emplace({habit.cause, habit.where.frame}, Habit{habit.cause, habit.where}).first->second.share +=
          weight * habit.share;
    }
    if (part.comm_line.text.empty() || weight * part.exposed < longest_comm) continue;
    longest_comm = weight * part.exposed;
    whole.comm_line = part.comm_line;
  }
  std::ranges::stable_sort(whole.collectives, {}, &Collective::end);
  for (auto& [key, habit] : habits) whole.habits.push_back(std::move(habit));
  std::ranges::stable_sort(whole.habits, std::greater<>(), &Habit::share);
  whole.habits.resize(std::min(whole.habits.size(), kMostHabits));
  return whole;
}

}  // namespace gpuwhy::job
