#include "analyze/structure/phases.hpp"

#include <numeric>
#include <optional>
#include <set>

#include "analyze/statistics.hpp"
#include "analyze/thresholds.hpp"

namespace gpuwhy {
namespace {

constexpr size_t kFewestSteps = 4;

/// A program that still has new kernels after this many segments always will.
constexpr int kMostStartUpSegments = 4;

/// Enough to find a period in, whatever the length of the recording.
constexpr size_t kMostCompared = 200'000;
constexpr size_t kMostPeriods = 24;

/// A shorter period wins unless a longer one explains this much more: the layers of a model repeat within a step and
/// miss its ends, while something that happens every hundredth step misses far less.
constexpr double kPeriodTolerance = 0.02;

bool runs_code(const Work& item) { return computes(*item.operation); }

struct KindTotal {
  size_t count = 0;
  Nanos time = 0;  ///< Its own and the short gaps after it, so that tiny kernels count for what they cost.
  Index first = 0;
  Index last = 0;
  bool computes = false;
};

std::vector<KindTotal> usage_by_signature(const Timeline& timeline) {
  std::vector<KindTotal> usage(timeline.signatures);
  for (Index i = 0; i < timeline.work.size(); ++i) {
    const Work& item = timeline.work[i];
    if (item->process != timeline.main_process) continue;
    KindTotal& entry = usage[item.signature];
    if (entry.count++ == 0) entry.first = i;
    const Nanos gap = i + 1 < timeline.work.size() ? timeline.work[i + 1]->start - item->end : 0;
    entry.time += item->duration() + std::clamp<Nanos>(gap, 0, limits::kShortestLongPause);
    entry.last = i;
    entry.computes = runs_code(item);
  }
  return usage;
}

/// What the loop spends most on. Loading a model is a loop of copies too, so a kernel is preferred.
std::optional<KindTotal> dominant_kind(const std::vector<KindTotal>& usage) {
  const auto weight = [](const KindTotal& entry) {
    constexpr double kCopyDiscount = 0.01;
    return entry.count < kFewestSteps ? 0 : static_cast<double>(entry.time) * (entry.computes ? 1 : kCopyDiscount);
  };
  const auto best = std::ranges::max_element(usage, {}, weight);
  return best != usage.end() && best->count >= kFewestSteps ? std::optional(*best) : std::nullopt;
}

/// Where the first kernel starts, if all that repeats comes before it and only fills memory that it allocates.
std::optional<Nanos> end_of_setting_up(const Timeline& timeline, const KindTotal& dominant) {
  const auto kernel = std::ranges::find_if(timeline.work, runs_code);
  if (dominant.computes || kernel == timeline.work.end() || kernel < timeline.work.begin() + dominant.last)
    return std::nullopt;
  const Interval loop{timeline.work[dominant.first]->start, timeline.work[dominant.last]->start};
  const auto allocations = std::ranges::count_if(timeline.calls, [&](const HostCall& call) {
    return call->kind == CallKind::allocate && loop.contains(call->start);
  });
  return static_cast<size_t>(allocations) * 4 >= dominant.count ? std::optional((*kernel)->start) : std::nullopt;
}

/// The work between the first and last of `dominant`, with each run of one signature as its first, if that leaves a
/// loop. The launch of a graph counts as its first node: what repeats inside a graph is no step.
std::vector<Index> loop_sequence(const Timeline& timeline, const KindTotal& dominant) {
  std::vector<Index> all;
  std::vector<Index> collapsed;
  const size_t end = timeline.segment.is_last() ? dominant.last + 1 : timeline.work.size();
  for (Index i = timeline.under_way ? 0 : dominant.first; i < end; ++i) {
    if (timeline.work[i]->process != timeline.main_process) continue;
    const Index call = timeline.work[i].call;
    if (call != kNoIndex && timeline.calls[call]->graph != 0 && timeline.calls[call].work != i) continue;
    if (all.empty() || timeline.work[all.back()].signature != timeline.work[i].signature) collapsed.push_back(i);
    all.push_back(i);
  }
  return collapsed.size() >= 2 * kFewestSteps ? collapsed : all;
}

double repeat_share(const Timeline& timeline, const std::vector<Index>& sequence, size_t period) {
  const size_t count = std::min(sequence.size() - period, kMostCompared);
  const size_t first = (sequence.size() - period - count) / 2;
  size_t same = 0;
  for (size_t i = first; i < first + count; ++i) {
    same += timeline.work[sequence[i]].signature == timeline.work[sequence[i + period]].signature ? 1 : 0;
  }
  return ratio(same, count);
}

/// The work that opens each step: the occurrences of something that happens once in the sequence's period.
std::vector<Index> step_openers(const Timeline& timeline, const std::vector<Index>& sequence, uint64_t earlier) {
  std::vector<std::vector<Index>> places(timeline.signatures);
  for (Index i = 0; i < sequence.size(); ++i) places[timeline.work[sequence[i]].signature].push_back(i);

  struct Candidate {
    size_t regular = 0;  ///< How many of its distances are the period.
    size_t merit = 0;
    const std::vector<Index>* places = nullptr;
  };
  std::map<size_t, Candidate> by_period;
  for (const std::vector<Index>& at : places) {
    if (at.size() < kFewestSteps) continue;
    std::vector<Index> distances(at.size() - 1);
    for (size_t i = 0; i < distances.size(); ++i) distances[i] = at[i + 1] - at[i];
    const Index period = median(distances);
    const auto regular = static_cast<size_t>(std::ranges::count(distances, period));
    // The opener of the segment before stays, so that the step between the two can be measured.
    const bool kept = timeline.kinds[timeline.work[sequence[at[0]]].signature] == earlier;
    const size_t merit = kept && regular * 2 > distances.size() ? SIZE_MAX : regular;
    if (merit > by_period[period].merit) by_period[period] = {regular, merit, &at};
  }

  std::vector<std::pair<size_t, Candidate>> candidates(by_period.begin(), by_period.end());
  std::ranges::sort(candidates, std::greater<>(), [](const auto& entry) { return entry.first * entry.second.regular; });
  candidates.resize(std::min(candidates.size(), kMostPeriods));
  std::ranges::sort(candidates, {}, &std::pair<size_t, Candidate>::first);
  std::vector<double> shares(candidates.size());
  std::ranges::transform(candidates, shares.begin(),
                         [&](const auto& entry) { return repeat_share(timeline, sequence, entry.first); });
  if (shares.empty() || std::ranges::max(shares) < 0.5) return {};

  const double enough = std::ranges::max(shares) - kPeriodTolerance;
  const auto chosen = std::ranges::find_if(shares, [&](double share) { return share >= enough; }) - shares.begin();
  std::vector<Index> openers = *candidates[static_cast<size_t>(chosen)].second.places;
  for (Index& opener : openers) opener = sequence[opener];
  return openers;
}

/// The first work of each step that the program has marked as one.
std::vector<Index> marked_openers(const Timeline& timeline) {
  std::vector<Index> openers;
  Index next = 0;
  const auto launched = [&](Index i) {
    return timeline.work[i].call != kNoIndex ? timeline.calls[timeline.work[i].call]->start : timeline.work[i]->start;
  };
  for (const Range& range : timeline.recording.ranges) {
    if (range.kind != RangeKind::step || range.process != timeline.main_process) continue;
    while (next < timeline.work.size() && launched(next) < range.start) ++next;
    if (next < timeline.work.size() && launched(next) < range.end) openers.push_back(next++);
  }
  return openers;
}

std::vector<Nanos> differences(const std::vector<Nanos>& times) {
  std::vector<Nanos> lengths(times.size() - 1);
  for (size_t i = 0; i < lengths.size(); ++i) lengths[i] = times[i + 1] - times[i];
  return lengths;
}

/// The leading steps that load a kernel for the first time, and the slow ones straight after them.
size_t warm_up_steps(const std::vector<Index>& openers, const std::vector<Nanos>& starts,
                     const std::vector<bool>& first_use) {
  const size_t most = std::clamp<size_t>(openers.size() / 4, 1, limits::kMostWarmUpSteps);
  size_t skipped = 0;
  for (size_t step = 0; step < most; ++step) {
    const auto end = first_use.begin() + openers[step + 1];
    if (std::find(first_use.begin() + openers[step], end, true) != end) skipped = step + 1;
  }
  const std::vector<Nanos> lengths = differences(starts);
  const double slow = limits::kSlowStepFactor * static_cast<double>(median(lengths));
  while (most > skipped && slow < static_cast<double>(lengths[skipped])) ++skipped;
  return skipped;
}

/// Where an earlier phase of the program starts: a quarter of the run or more in which known kernels keep running.
std::optional<Nanos> earlier_loop_start(const Timeline& timeline, const std::vector<bool>& first_use, Nanos span) {
  constexpr size_t kFewestKernels = 20;
  Interval stretch;
  Nanos longest_gap = 0;
  size_t kernels = 0;
  const auto is_loop = [&] {
    return kernels >= kFewestKernels && stretch.length() * 4 >= span && longest_gap * 4 <= stretch.length();
  };
  for (const Index i : timeline.by_start) {
    const Work& item = timeline.work[i];
    if (!runs_code(item)) continue;
    if (first_use[i]) {
      if (is_loop()) break;
      kernels = 0;
    } else if (kernels++ == 0) {
      stretch = when(*item.operation);
      longest_gap = 0;
    } else {
      longest_gap = std::max(longest_gap, item->start - stretch.end);
      stretch.end = std::max(stretch.end, item->end);
    }
  }
  return is_loop() ? std::optional(stretch.start) : std::nullopt;
}

/// Whether more kernels follow `last`, and for longer, than all the work up to it. That is no shut-down, even if none
/// of them repeats, as where each step builds a graph of its own.
bool is_outlasted(const std::vector<Work>& work, size_t last) {
  const auto later = std::count_if(work.begin() + static_cast<ptrdiff_t>(last) + 1, work.end(), runs_code);
  return static_cast<size_t>(later) > last + 1 && work.back()->end - work[last]->end > work[last]->end - work[0]->start;
}

/// The steps of a segment in mid-run, if they are as those before it. That spares the search.
std::optional<Phases> continue_loop(const Timeline& timeline, const PhasesSoFar& earlier) {
  const auto opener = static_cast<size_t>(std::ranges::find(timeline.kinds, earlier.opener) - timeline.kinds.begin());
  if (!earlier.started || timeline.segment.is_last() || opener == timeline.kinds.size()) return std::nullopt;
  Phases phases{earlier};
  std::optional<size_t> previous;
  for (size_t i = 0; i < timeline.work.size(); ++i) {
    if (timeline.work[i].signature != opener) continue;
    if (previous && i - *previous != earlier.step_operations) return std::nullopt;
    previous = i;
    phases.step_starts.push_back(timeline.work[i]->start);
  }
  std::ranges::sort(phases.step_starts);
  phases.first_use.resize(timeline.work.size());
  return phases.step_starts.size() > 1 ? std::optional(std::move(phases)) : std::nullopt;
}

Phases find_loop(const Timeline& timeline, PhasesSoFar earlier) {
  const bool under_way = earlier.started;
  const std::vector<Work>& work = timeline.work;
  Phases phases;
  phases.first_use.resize(work.size());
  phases.steady.start = work[timeline.by_start.front()]->start;
  phases.steady.end = phases.steady.start;
  // Where a trace begins in mid-run, the first use of a kernel that it shows is not the program's first.
  const bool warm = under_way || timeline.recording.fact(FactKey::began);
  std::vector<bool> seen(timeline.signatures, warm);
  for (size_t i = 0; i < work.size(); ++i) {
    phases.steady.end = std::max(phases.steady.end, work[i]->end);
    phases.first_use[i] = runs_code(work[i]) && !seen[work[i].signature];
    seen[work[i].signature] = true;
  }

  const std::vector<KindTotal> usage = usage_by_signature(timeline);
  const auto dominant = dominant_kind(usage);
  std::vector<Index> openers = marked_openers(timeline);
  // A profiler's schedule often keeps only one to three steps. What repeats inside those is the model's layers.
  const bool marks_decide = warm && !openers.empty();
  if (marks_decide && openers.size() < kFewestSteps) {
    for (const Index opener : openers) phases.step_starts.push_back(work[opener]->start);
    std::ranges::sort(phases.step_starts);
    phases.step_operations = (work.size() - openers.front()) / openers.size();
    return phases;
  }
  if (openers.size() < kFewestSteps && dominant) {
    if (const auto set_up = warm ? std::nullopt : end_of_setting_up(timeline, *dominant)) {
      phases.steady.start = *set_up;
      return phases;
    }
    openers = step_openers(timeline, loop_sequence(timeline, *dominant), earlier.opener);
    if (!openers.empty()) phases.opener = timeline.kinds[work[openers.front()].signature];
  }
  const auto earlier_loop = earlier_loop_start(timeline, phases.first_use, phases.steady.length());
  // Tuning runs loops too, but of ever new kernels.
  const auto newest = std::find(phases.first_use.rbegin(), phases.first_use.rend(), true) - phases.first_use.rbegin();
  const bool still_new =
      newest < std::ssize(work) && work.rbegin()[newest]->start > timeline.span.start + (timeline.span.length() / 2);
  if ((still_new || openers.size() < kFewestSteps) && !warm && !earlier_loop && !timeline.segment.is_last() &&
      earlier.start_up_segments < kMostStartUpSegments) {
    phases.steady.start = kForever;
    return phases;
  }
  if (openers.size() < kFewestSteps) {
    phases.steady.start = earlier_loop.value_or(phases.steady.start);
    return phases;
  }

  std::vector<Nanos> starts;
  starts.reserve(openers.size());
  for (const Index opener : openers) starts.push_back(work[opener]->start);
  std::ranges::sort(starts);
  const size_t skipped = under_way ? 0 : warm_up_steps(openers, starts, phases.first_use);
  phases.step_starts.assign(starts.begin() + static_cast<ptrdiff_t>(skipped), starts.end());
  phases.step_operations = static_cast<size_t>(median(differences({openers.begin(), openers.end()})));

  // The steady part ends with the last step, or with a later phase's kernels; saving the result is shut-down.
  size_t last = std::min(openers.back() + phases.step_operations, work.size()) - 1;
  while (last > openers.back() &&
         (usage[work[last].signature].count < kFewestSteps ||
          work[last].signature != work[last - std::min(last, phases.step_operations)].signature)) {
    --last;
  }
  for (const KindTotal& entry : usage) {
    if (entry.computes && entry.count >= kFewestSteps) last = std::max<size_t>(last, entry.last);
  }
  if (is_outlasted(work, last)) {
    phases.steady.start = earlier_loop.value_or(starts[skipped]);
    phases.step_starts.clear();
    return phases;
  }
  phases.steady = {std::min(starts[skipped], earlier_loop.value_or(kForever)), starts.back()};
  for (size_t i = 0; i <= last; ++i) phases.steady.end = std::max(phases.steady.end, work[i]->end);
  return phases;
}

}  // namespace

Phases find_phases(const Timeline& timeline, PhasesSoFar earlier) {
  std::optional<Phases> continued = continue_loop(timeline, earlier);
  Phases phases = continued ? std::move(*continued) : find_loop(timeline, earlier);
  Interval& steady = phases.steady;
  const Interval own = timeline.segment.own;
  steady.start =
      earlier.started ? timeline.span.start : std::clamp(steady.start, timeline.span.start, timeline.span.end);
  steady.end = timeline.segment.is_last() ? std::max(steady.end, steady.start) : timeline.span.end;
  phases.work_starts = {earlier.started ? own.start : std::max(steady.start, own.start), std::min(steady.end, own.end)};
  phases.started = earlier.started || steady.length() > 0;
  phases.start_up_segments = earlier.start_up_segments + (!phases.started && timeline.span.length() > 0 ? 1 : 0);
  if (phases.step_starts.empty()) phases.opener = earlier.opener;
  return phases;
}

}  // namespace gpuwhy
