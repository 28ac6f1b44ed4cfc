#include "analyze/structure/outline.hpp"

#include <unordered_set>

#include "analyze/structure/evaluations.hpp"
#include "analyze/structure/phases.hpp"
#include "analyze/thresholds.hpp"
#include "model/stretches.hpp"

namespace gpuwhy {
namespace {

/// A loop before the main one is start-up unless it has this share of all loops' time; with no steps, this one.
constexpr double kEarlierLoop = 0.1;
constexpr double kEarlierWork = 0.25;

constexpr Nanos kLongestWarmUp = 10 * kSecond;

/// Leading steps are slow if four in five of them are.
constexpr ptrdiff_t kUsualOutweighs = 4;

/// The leading steps that run a kernel for the first time, compile or have hooks on their operators, and the slow ones
/// straight after them.
size_t warm_up_steps(const LaunchList& launches, const std::vector<size_t>& openers, const Course& course,
                     const Outline& outline, bool warm) {
  if (openers.size() < (warm ? limits::kFewestSteps : limits::kRecurring)) return 0;
  const size_t most = std::clamp<size_t>(openers.size() / 4, 1, limits::kMostWarmUpSteps);
  size_t skipped = 0;
  for (size_t step = 0; step < most && !warm; ++step) {
    const std::span own(launches.data() + openers[step], openers[step + 1] - openers[step]);
    const Interval time{own.front()->time, launches[openers[step + 1]]->time};
    if (std::ranges::any_of(own, &LaunchRow::first_use) || course.compiling.overlap(time) > 0 ||
        (skipped == step && outline.is_hooked(time)))
      skipped = step + 1;
  }
  std::vector<Nanos> lengths(openers.size() - 1);
  for (size_t i = 0; i < lengths.size(); ++i)
    lengths[i] = launches[openers[i + 1]]->start - launches[openers[i]]->start;
  const double slow = limits::kSlowStepFactor * static_cast<double>(median(lengths));
  ptrdiff_t balance = 0;
  const size_t first = skipped;
  for (size_t step = first; step < std::max(most, openers.size() / 4); ++step) {
    const bool is_slow = static_cast<double>(lengths[step]) > slow;
    balance += is_slow ? 1 : -kUsualOutweighs;
    if (is_slow && balance > 0) skipped = step + 1;
  }
  return skipped;
}

/// A short run of a later loop's own code.
bool warms_up(const SiteGroup& group, const SiteGroup& main) {
  if (group.visits.back().start >= main.visits.front().start || group.launches.size() * 3 > main.launches.size())
    return false;
  if (group.warm_ns > kLongestWarmUp) return false;
  // A library's few kernels serve any line, so the lines must agree too.
  const auto code_of = [](const LaunchRow* row) { return (row->kind * 1'000'003) + static_cast<uint64_t>(row->line); };
  std::unordered_set<uint64_t> known;
  for (const LaunchRow* launch : main.launches) known.insert(code_of(launch));
  const auto same =
      std::ranges::count_if(group.launches, [&](const LaunchRow* row) { return known.contains(code_of(row)); });
  return ratio(same, group.launches.size()) >= 0.9;
}

class Outliner {
 public:
  Outliner(const Survey& survey, const Recording& recording, ProcessId process, Course& course, Interval extent)
      : survey_(survey),
        recording_(recording),
        course_(course),
        extent_(extent),
        warm_(recording.fact(FactKey::began)),
        outline_(std::make_shared<Outline>(Outline{process})) {
    outline_->traced = course.traced;
    for (const Label& label : recording.fact(FactKey::trace) ? std::span(recording.labels) : std::span<const Label>()) {
      if (label.process == process) outline_->hooked.push_back(label.time);
    }
    std::ranges::sort(outline_->hooked);
    for (const Traced& window : recording.traced.rows()) {
      if (window.process == process) outline_->traced_until = std::max(outline_->traced_until, window.end);
    }
    // A recording that is still growing has no mark after its last window.
    if (recording.fact(FactKey::trace) == "auto" && recording.ending() == Ending::unknown &&
        recording.processes[process].end == 0)
      outline_->traced_until = extent.end;
    for (const auto& [device, gpu] : course.gpus) {
      if (device_ == DeviceId::none || gpu.operations > course.gpus.at(device_).operations) device_ = device;
    }
    const IntervalSet utilized = untraced_work(process);
    const bool on_framework = recording.fact(FactKey::framework, process).has_value();
    loops_.emplace(course, device_, utilized, extent.end, on_framework);
    if (separate_evaluations(course, *loops_, extent.end))
      loops_.emplace(course, device_, utilized, extent.end, on_framework);
    find_steady_part();
  }

  Interval steady() const { return outline_->steady; }
  bool has_loop() const { return first_ != nullptr; }
  DeviceId device() const { return device_; }

  /// `others` is when other processes run their loops.
  std::shared_ptr<const Outline> finish(const IntervalSet& others) {
    phase_of_ = lay_out_phases({recording_, *survey_.paths, course_, *loops_, extent_, others, warm_}, *outline_);
    return outline_;
  }

  GpuOutline on(DeviceId device) const {
    GpuOutline gpu{outline_, outline_->steady, std::vector<Opener>(outline_->phases.size()), has_loop()};
    if (device != device_ && has_loop()) gpu.launched.start = end_of_warm_up(*first_, launches_on(device, *first_));
    std::vector<Nanos> largest(gpu.openers.size(), -1);
    for (const SiteGroup& group : loops_->groups) {
      const Index phase = phase_of_[group.sites.front()];
      if (!group.is_loop || phase == kNoIndex || group.warm_ns <= largest[phase]) continue;
      largest[phase] = group.warm_ns;
      gpu.openers[phase] = device == device_ ? group.opener : find_opener(launches_on(device, group), group.hints);
    }
    return gpu;
  }

 private:
  IntervalSet untraced_work(ProcessId process) const {
    const Process& row = recording_.processes[process];
    std::vector<Interval> work;
    for (const auto& [device, time] : survey_.utilized) {
      if (device == device_ || (device_ == DeviceId::none && row.opened_gpu))
        work.insert(work.end(), time.begin(), time.end());
    }
    // Before a process has a context, or is seen to launch, the work is another's.
    const auto listed = survey_.first_listed.find(process);
    const Nanos opened = listed != survey_.first_listed.end() && !warm_ ? listed->second : row.start;
    const Nanos from = course_.launches.empty() ? opened : course_.launches.front().time;
    return IntervalSet(std::move(work)).subtract(outline_->traced).intersect(IntervalSet({{from, kForever}}));
  }

  LaunchList launches_on(DeviceId device, const SiteGroup& group) const {
    LaunchList launches;
    for (const LaunchRow& launch : course_.launches) {
      if (launch.device == device && &loops_->groups[loops_->group_of[launch.site]] == &group)
        launches.push_back(&launch);
    }
    return launches;
  }

  /// The loop with which the steady part begins.
  const SiteGroup* first_steady_loop() const {
    std::vector<const SiteGroup*> loops;
    Nanos total = 0;
    for (const SiteGroup& group : loops_->groups) {
      const auto is_warmed = [&](const SiteGroup& later) { return later.is_loop && warms_up(group, later); };
      if (!group.is_loop || (!warm_ && std::ranges::any_of(loops_->groups, is_warmed))) continue;
      loops.push_back(&group);
      total += group.warm_ns;
    }
    if (loops.empty()) return nullptr;
    const SiteGroup* first = std::ranges::max(loops, {}, &SiteGroup::warm_ns);
    const Nanos main_begins = first->visits.front().start;
    for (const SiteGroup* group : loops) {
      if (group->visits.front().start >= first->visits.front().start) continue;
      Nanos early = 0;
      Nanos late = 0;
      for (const Interval visit : group->visits) (visit.start < main_begins ? early : late) += visit.length();
      const double share = ratio(group->warm_ns, total) * ratio(early, early + late);
      // An evaluation before training only checks that it works.
      const bool recurs =
          late * 2 > early && kind_of_loop(recording_, *survey_.paths, course_, *loops_, *group) != PhaseKind::evaluate;
      if (warm_ || recurs || share >= (group->steps >= limits::kFewestSteps ? kEarlierLoop : kEarlierWork))
        first = group;
    }
    return first;
  }

  Nanos end_of_warm_up(const SiteGroup& group, const LaunchList& launches) const {
    // Another profiler's first steps are slowed by its own start.
    if (warm_ && recording_.fact(FactKey::trace)) return -kForever;
    if (launches.empty()) return group.visits.front().start;
    const Opener opener = launches.front()->device == device_ ? group.opener : find_opener(launches, group.hints);
    const std::vector<size_t> openers = opener.positions(launches);
    if (openers.size() >= 2) {
      const size_t skipped = warm_up_steps(launches, openers, course_, *outline_, warm_);
      return warm_ && skipped == 0 ? -kForever : launches[openers[skipped]]->time;
    }
    size_t first = 0;
    for (size_t i = 0; i < launches.size() / 4; ++i) first = launches[i]->first_use ? i : first;
    return warm_ ? -kForever : launches[first]->time;
  }

  /// With no stack of its own, a copy after the last kernel may be the loop's, or may fetch its result.
  Nanos end_of_loop(const SiteGroup& group) const {
    const LaunchList& all = group.launches;
    const Nanos end = group.visits.back().end;
    if (all.empty() || (course_.cut_short && outline_->traced.overlap({all.back()->time + 1, end}) > 0)) return end;
    if (outline_->traced.overlap({all.back()->time, end}) + limits::kShortestPhase < end - all.back()->time) return end;
    const std::vector<size_t> openers = group.opener.positions(all);
    const size_t period = openers.size() >= 2 ? openers.back() - openers[openers.size() - 2] : 0;
    size_t last = all.size() - 1;
    while (last >= period && period > 0 && !all[last]->computes && all[last]->line == FrameId::none &&
           last > openers.back() && all[last]->kind != all[last - period]->kind)
      --last;
    return all[last]->time + 1;
  }

  void find_steady_part() {
    Interval& steady = outline_->steady;
    first_ = first_steady_loop();
    if (!has_loop()) {
      steady = course_.launches.empty() && !warm_ ? Interval{extent_.end, extent_.end} : kAllTime;
      if (const auto kernel = std::ranges::find_if(course_.launches, &LaunchRow::computes);
          !warm_ && kernel != course_.launches.end() && loops_->fills_memory)
        steady.start = kernel->time;
      return;
    }
    steady = {end_of_warm_up(*first_, first_->launches), warm_ ? kForever : -kForever};
    for (SiteGroup& group : loops_->groups) {
      if (group.is_loop && &group != first_) group.is_loop = group.visits.back().end > first_->visits.front().start;
      if (group.is_loop) steady.end = std::max(steady.end, end_of_loop(group));
    }
    steady.end = std::max(steady.end, steady.start + 1);
  }

  const Survey& survey_;
  const Recording& recording_;
  const Course& course_;
  Interval extent_;
  bool warm_;  ///< The trace began in mid-run, and so has no start-up and no end.
  std::shared_ptr<Outline> outline_;
  DeviceId device_{};
  std::optional<Loops> loops_;
  const SiteGroup* first_ = nullptr;
  std::vector<Index> phase_of_;  ///< For each site of a loop.
};

}  // namespace

Outlines::Outlines(Survey& survey, const Recording& recording, Interval extent)
    : stacks(survey.stacks), paths(survey.paths) {
  std::map<ProcessId, Course> courses = survey.finish();
  if (!recording.fact(FactKey::began)) first_runs = std::move(survey.first_runs);
  if (courses.empty()) courses[{}];

  const auto weight = [&](const auto& entry) {
    uint64_t operations = 0;
    for (const auto& [device, gpu] : entry.second.gpus) operations += gpu.operations;
    return std::tuple(operations, recording.processes[entry.first].opened_gpu, entry.second.framed);
  };
  const ProcessId leading = std::ranges::max_element(courses, {}, weight)->first;
  tells_phases = (courses[leading].framed || !courses[leading].gpus.empty()) && extent.length() > 0;
  std::map<ProcessId, Outliner> outliners;
  std::map<DeviceId, Tally<ProcessId>> users;
  for (auto& [process, course] : courses) {
    if (process == leading || !course.gpus.empty())
      outliners.try_emplace(process, survey, recording, process, course, extent);
    for (const auto& [device, gpu] : course.gpus) users[device].add(process, gpu.operations);
  }
  for (auto& [process, outliner] : outliners) {
    std::vector<Interval> others;
    for (const auto& [other, theirs] : outliners) {
      if (other != process && theirs.has_loop()) others.push_back(theirs.steady());
    }
    const auto outline = outliner.finish(IntervalSet(std::move(others)));
    if (process == leading) main = outline;
  }
  main_gpu = outliners.at(leading).device();
  for (const auto& [device, processes] : users) {
    GpuOutline& gpu = gpus[device] = outliners.at(processes.top()).on(device);
    // Processes that use it one after the other each add their steady part.
    for (const auto& [process, operations] : processes) {
      const Outliner& other = outliners.at(process);
      if (!other.has_loop() || other.device() != device || gpu.launched.overlap(other.steady()) > 0) continue;
      gpu.launched = {std::min(gpu.launched.start, other.steady().start),
                      std::max(gpu.launched.end, other.steady().end)};
    }
  }
}

std::shared_ptr<const Outlines> Outlines::of(const Recording& recording) {
  Survey survey(recording);
  survey.add(recording);
  return std::make_shared<Outlines>(survey, recording, recording.extent());
}

}  // namespace gpuwhy
