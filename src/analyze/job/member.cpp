#include "analyze/job/member.hpp"

#include "analyze/job/limits.hpp"
#include "model/call_kinds.hpp"

namespace gpuwhy::job {
namespace {

constexpr size_t kMostIdleShares = 24;

class MemberMeter {
 public:
  MemberMeter(const Explained& gpu, Host::Thread thread)
      : gpu_(gpu),
        timeline_(gpu.graph.timeline),
        host_(timeline_.segment.host),
        thread_(thread),
        overlap_(timeline_, thread.first) {}

  Member run(size_t most_collectives);

 private:
  void measure_collectives(size_t most);
  void measure_idle();
  void measure_host();

  const Explained& gpu_;
  const Timeline& timeline_;
  const Host& host_;
  Host::Thread thread_;
  Overlap overlap_;
  Member member_;
  std::vector<const Work*> others_;  ///< Its work but for collectives, by their starts.
  IntervalSet work_;
  IntervalSet compared_;
  LineTally lines_;
  Tally<std::pair<Cause, FrameId>> idle_shares_;
};

void MemberMeter::measure_collectives(size_t most) {
  IntervalSet host_waits;
  for (const HostCall& call : timeline_.calls) {
    if (call->process == thread_.first && may_wait_for_gpu(call->kind)) host_waits.append(when(*call.call));
  }
  // A collective that ends before the host has launched what follows it holds nothing up, unless the host waits for it.
  const auto holds_up = [&](const Work& collective) {
    if (host_waits.overlap({collective->end - limits::kClockSkew, collective->end}) > 0) return true;
    const auto next =
        std::ranges::lower_bound(others_, collective->end, {}, [](const Work* item) { return (*item)->start; });
    return next == others_.end() || (*next)->call == kNoIndex ||
           timeline_.calls[(*next)->call]->start < collective->end;
  };

  const auto runs = std::span(overlap_.collectives).last(std::min(most, overlap_.collectives.size()));
  if (runs.size() < overlap_.collectives.size() && !runs.empty())
    compared_ = compared_.intersect(IntervalSet({{timeline_.work[runs.front().work]->start, kForever}}));
  const auto share = [&](Nanos time) { return ratio(time, compared_.length()); };
  for (const auto& [index, own, hidden] : runs) {
    const Work& item = timeline_.work[index];
    const auto after = std::ranges::lower_bound(overlap_.kernels.intervals(), own.end, {}, &Interval::start);
    const Nanos computed =
        after != overlap_.kernels.begin() ? std::clamp((after - 1)->end, own.start, own.end) : own.start;
    const Collective& kept = member_.collectives.emplace_back(
        Collective{.start = item->start,
                   .end = item->end,
                   .exposed = own.length() - hidden,
                   .tail = own.end - computed,
                   .kind = static_cast<uint32_t>(std::hash<std::string>()(timeline_.recording.text(item->name))),
                   .steady = compared_.overlap(own) * 2 > own.length()});
    if (!kept.steady) continue;
    member_.hidden += share(hidden);
    member_.exposed += share(kept.exposed);
    if (holds_up(item)) member_.holding += share(kept.exposed);
    if (item.call != kNoIndex) host_.blame(*timeline_.calls[item.call].call, static_cast<double>(kept.exposed), lines_);
  }
}

void MemberMeter::measure_idle() {
  for (const IdlePiece& piece : gpu_.idle.pieces) {
    const Nanos time = piece.process == thread_.first ? compared_.overlap(when(piece)) : 0;
    if (time > 0) idle_shares_.add({piece.cause, host_.stacks().where(piece.stack)}, ratio(time, compared_.length()));
  }
}

// The GPU's idle time cannot stand in for this: where ranks share a card, it is idle only when all of them are.
void MemberMeter::measure_host() {
  Tally<std::pair<Cause, FrameId>> doing;
  Nanos all = 0;
  Nanos waiting = 0;
  for (const Activity& activity : host_.during(thread_, gpu_.graph.phases.steady)) {
    if (!compared_.contains(activity.time)) continue;
    ++member_.host_samples;
    all += activity.stands_for.length();
    if (work_.contains(activity.time)) continue;
    if (activity.awaits_ranks) {
      waiting += activity.stands_for.length();
      lines_.add(host_.stacks(), activity.stack, activity.stands_for.length());
    } else {
      doing.add({activity.cause, host_.stacks().where(activity.stack)}, activity.stands_for.length());
    }
  }
  member_.holding = member_.exposed = ratio(waiting, all);
  for (const auto& [place, time] : doing) idle_shares_.add(place, ratio(time, all));
}

Member MemberMeter::run(size_t most_collectives) {
  const Recording& recording = timeline_.recording;
  compared_ = timeline_.traced.intersect(IntervalSet({gpu_.graph.phases.steady}));
  // A rank whose collectives were lost would seem to wait for no one, and so be taken for the straggler.
  if (ratio(timeline_.holes.overlap(gpu_.graph.phases.steady), compared_.length()) >= limits::kFinding) return {};
  if (overlap_.collectives.empty() && recording.processes[thread_.first].rank < 0) return {};
  member_.comm_ns = overlap_.comm_ns;
  member_.hidden_ns = overlap_.hidden_ns;
  for (const Index i : timeline_.by_start) {
    const Work& item = timeline_.work[i];
    if (item->process != thread_.first || timeline_.segment.kernels->is_collective(recording, item->name)) continue;
    others_.push_back(&item);
    work_.append(when(*item.operation));
  }
  if (overlap_.collectives.empty()) {
    measure_host();
    if (member_.host_samples < limits::kFewestHostSamples) return member_;
  } else {
    measure_collectives(most_collectives);
    measure_idle();
  }
  member_.compared_ns = compared_.length();
  member_.working = ratio(work_.intersect(compared_).length(), compared_.length());
  member_.comm_line = place_of(recording, lines_.top());
  for (const auto& [place, share] : idle_shares_.ranked()) {
    if (member_.idle_shares.size() < kMostIdleShares)
      member_.idle_shares.push_back({place.first, place_of(recording, place.second), share});
  }
  return std::move(member_);
}

}  // namespace

Member measure(const Explained& gpu, Host::Thread thread, size_t most_collectives) {
  return MemberMeter(gpu, thread).run(most_collectives);
}

Member join(const std::vector<Member>& parts) {
  Member whole;
  for (const Member& part : parts) whole.compared_ns += part.compared_ns;
  std::map<std::pair<Cause, FrameId>, IdleShare> idle_shares;
  double longest_comm = 0;
  for (const Member& part : parts) {
    const double weight = ratio(part.compared_ns, whole.compared_ns);
    whole.collectives.insert(whole.collectives.end(), part.collectives.begin(), part.collectives.end());
    if (weight == 0) continue;
    whole.host_samples += part.host_samples;
    for (const auto share : {&Member::working, &Member::exposed, &Member::hidden, &Member::holding})
      whole.*share += weight * part.*share;
    for (const IdleShare& idle : part.idle_shares) {
      idle_shares.try_emplace({idle.cause, idle.where.frame}, IdleShare{idle.cause, idle.where}).first->second.share +=
          weight * idle.share;
    }
    if (part.comm_line.label.empty() || weight * part.exposed < longest_comm) continue;
    longest_comm = weight * part.exposed;
    whole.comm_line = part.comm_line;
  }
  whole.collectives = largest_first(std::move(whole.collectives), [](const Collective& each) { return -each.end; });
  whole.idle_shares = largest_first(values_of(idle_shares), &IdleShare::share, kMostIdleShares);
  return whole;
}

}  // namespace gpuwhy::job
