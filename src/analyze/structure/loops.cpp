#include "analyze/structure/loops.hpp"

#include <numeric>
#include <queue>

#include "analyze/thresholds.hpp"

namespace gpuwhy {
namespace {

/// Enough to tell whether a group repeats within its visits.
constexpr size_t kMostLaunchesTried = 300'000;

/// With no steps, it takes this many launches to call work repeated.
constexpr size_t kFewestRepeats = 20;

/// A loop with less than this share of the largest one's time is a detail of another phase.
constexpr double kMinorLoop = 0.02;

/// Two parts with this share of each one's launches in kernels of the other run the same code.
constexpr double kSameKernels = 0.9;

bool awaits_requests(const Site& site) {
  return site.awaiting > 0 && site.awaiting * 4 >= site.states.total() && !site.roles.has(Role::loading_data);
}

RhythmHints hints_for(const Course& course, Roles roles, bool on_framework) {
  // Where samples place the launches, a few of an optimizer's can stray into the next loop.
  const bool only_forward = roles.has(Role::model) && !roles.has(Role::backward) && !roles.has(Role::optimizing);
  return {.logs = on_framework, .may_train = !course.by_samples || !only_forward, .runs_model = roles.has(Role::model)};
}

class SiteJoiner {
 public:
  SiteJoiner(const Course& course, DeviceId device, const std::vector<Nanos>& site_ns, bool on_framework)
      : course_(course),
        device_(device),
        on_framework_(on_framework),
        parts_(course.sites.size()),
        parents_(parts_.size()) {
    std::iota(parents_.begin(), parents_.end(), 0);
    for (size_t i = 0; i < parts_.size(); ++i) {
      const Site& site = course.sites[i];
      has_optimizer_ |= site.roles.has(Role::optimizing);
      parts_[i] = {.time = site_ns[i],
                   .roles = site.roles,
                   .serves = site.roles.has(Role::loading_data) || awaits_requests(site),
                   .model_sites = site.roles.has(Role::model) ? 1U : 0U};
    }
    for (const LaunchRow& launch : course.launches) ++parts_[launch.site].launches;
    uint32_t previous = 0;
    for (const Stay& stay : course.stays) {
      if (stay.site == 0 || stay.site == previous) continue;
      ++parts_[stay.site].visits;
      if (previous != 0 && course.sites[previous].doing == course.sites[stay.site].doing) {
        ++parts_[previous].turns[stay.site];
        ++parts_[stay.site].turns[previous];
      }
      previous = stay.site;
    }
  }

  /// For each site, one that stands for its group.
  std::vector<uint32_t> join_all() {
    for (const auto& [one, other] : course_.in_one_step) {
      if (one != 0 && other != 0 && root(one) != root(other) && course_.sites[one].doing == course_.sites[other].doing)
        join(root(one), root(other));
    }
    for (uint32_t i = 0; i < parts_.size(); ++i) {
      for (const auto& [other, turns] : parts_[i].turns) {
        if (i < other) queue_.emplace(turns, i, other);
      }
    }
    while (!queue_.empty()) {
      const auto [turns, first, second] = queue_.top();
      queue_.pop();
      const uint32_t one = root(first);
      const uint32_t other = root(second);
      if (one != other && parts_[one].turns[other] == turns && belong_together(one, other, turns)) join(one, other);
    }
    if (course_.framed && course_.by_samples) join_by_kernels();
    for (uint32_t i = 0; i < parts_.size(); ++i) root(i);
    return parents_;
  }

 private:
  struct Part {
    Nanos time = 0;
    Roles roles;
    bool serves = false;  ///< It fetches a loop's batches or requests, however seldom it has to wait for one.
    size_t model_sites = 0;
    size_t visits = 0;
    size_t launches = 0;
    std::map<uint32_t, size_t> turns;
    std::optional<bool> whole;
  };

  uint32_t root(uint32_t site) {
    uint32_t top = site;
    while (parents_[top] != top) top = parents_[top];
    while (site != top) site = std::exchange(parents_[site], top);
    return top;
  }

  /// Where samples place the launches, a site that is seen for a moment takes some that are its neighbour's.
  bool is_stray(uint32_t part) const {
    return course_.framed && course_.by_samples &&
           parts_[part].time * 4 < limits::kShortestPhase * static_cast<Nanos>(parts_[part].visits);
  }

  bool belong_together(uint32_t one, uint32_t other, size_t turns) {
    // A forward pass and a backward pass each repeat their layers, and are one step.
    const auto passes = [&](uint32_t part) {
      return std::pair(parts_[part].roles.has(Role::model), parts_[part].roles.has(Role::backward));
    };
    if (passes(one).first != passes(one).second && passes(other) == std::pair(passes(one).second, passes(one).first))
      return true;
    if (turns >= 2 && (is_stray(one) || is_stray(other))) return true;
    if (turns < limits::kRecurring) return false;
    // The backward pass may have been joined with the model's last part already, as with a head on a line of its own.
    const auto begins_step_of = [&](uint32_t part, uint32_t partner) {
      return passes(part) == std::pair(true, false) && !parts_[part].roles.has(Role::decoding) &&
             parts_[part].model_sites == 1 && passes(partner).second && !is_whole_loop(partner);
    };
    if (!course_.by_samples && (begins_step_of(one, other) || begins_step_of(other, one))) return true;
    // Kernels alone cannot tell a model's layers from a loop of its own.
    if (!course_.framed) return true;
    const auto is_free = [&](uint32_t part, uint32_t partner) {
      return !is_whole_loop(part) && (parts_[part].serves || !is_whole_loop(partner));
    };
    return is_free(one, other) || is_free(other, one);
  }

  /// A launch with no stack gets the site of the nearest sample, which a burst of launches can outrun. Neighbours that
  /// run the same kernels are then one loop.
  void join_by_kernels() {
    const bool only_copies = std::ranges::none_of(course_.launches, &LaunchRow::computes);
    std::map<uint32_t, Tally<uint64_t>> kernels;
    for (const LaunchRow& launch : course_.launches) {
      if (launch.computes || only_copies) kernels[root(launch.site)].add(launch.kind);
    }
    const auto share_in = [](const Tally<uint64_t>& own, const Tally<uint64_t>& other) {
      double share = 0;
      for (const auto& [kind, count] : own) share += other.share(kind) * 100 >= own.share(kind) ? own.share(kind) : 0;
      return share;
    };
    uint32_t previous = 0;
    std::set<std::pair<uint32_t, uint32_t>> tried;
    for (const LaunchRow& launch : course_.launches) {
      if (!launch.computes && !only_copies) continue;
      const uint32_t one = root(std::exchange(previous, launch.site));
      const uint32_t other = root(launch.site);
      if (one == 0 || one == other || course_.sites[one].doing != course_.sites[other].doing ||
          !tried.emplace(one, other).second)
        continue;
      if (std::min(share_in(kernels[one], kernels[other]), share_in(kernels[other], kernels[one])) < kSameKernels)
        continue;
      join(one, other);
      kernels[root(one)].merge(kernels[root(one) == one ? other : one]);
    }
  }

  bool is_whole_loop(uint32_t number) {
    Part& part = parts_[number];
    if (part.whole) return *part.whole;
    // Batches whose gradients accumulate are no loop without their optimizer.
    if (has_optimizer_ && part.roles.has(Role::backward) && !part.roles.has(Role::optimizing)) return false;
    const bool lasts = part.time >= limits::kShortestPhase * static_cast<Nanos>(part.visits);
    if ((!lasts && !part.roles.has(Role::decoding)) || part.launches < limits::kFewestSteps)
      return *(part.whole = false);
    LaunchList launches;
    size_t visits = 0;
    size_t next = 0;
    bool left = true;
    for (const LaunchRow& launch : course_.launches) {
      if (launch.device != device_ || root(launch.site) != number) continue;
      for (; next < course_.stays.size() && course_.stays[next].start <= launch.time; ++next)
        left |= course_.stays[next].site != 0 && root(course_.stays[next].site) != number;
      visits += std::exchange(left, false) ? 1 : 0;
      launches.push_back(&launch);
      if (launches.size() == kMostLaunchesTried) break;
    }
    const size_t steps =
        find_opener(launches, hints_for(course_, part.roles, on_framework_)).positions(launches).size();
    return *(part.whole = steps >= std::max(limits::kRecurring * visits, limits::kFewestSteps));
  }

  void join(uint32_t one, uint32_t other) {
    if (parts_[one].turns.size() < parts_[other].turns.size()) std::swap(one, other);
    Part& kept = parts_[one];
    Part gone = std::exchange(parts_[other], {});
    parents_[other] = one;
    kept.time += gone.time;
    kept.roles.add(gone.roles);
    kept.serves |= gone.serves;
    kept.visits += gone.visits - kept.turns[other];
    kept.turns.erase(other);
    kept.model_sites += gone.model_sites;
    kept.launches += gone.launches;
    kept.whole = kept.whole == true || gone.whole == true ? std::optional(true) : std::nullopt;
    for (const auto& [third, turns] : gone.turns) {
      if (third == one) continue;
      parts_[third].turns.erase(other);
      queue_.emplace(parts_[third].turns[one] = kept.turns[third] += turns, one, third);
    }
  }

  const Course& course_;
  DeviceId device_;
  bool on_framework_;
  bool has_optimizer_ = false;
  std::vector<Part> parts_;
  std::vector<uint32_t> parents_;
  std::priority_queue<std::tuple<size_t, uint32_t, uint32_t>> queue_;
};

/// From the first to the last time in `visit` that `set` has.
Interval hull_within(const IntervalSet& set, Interval visit) {
  const auto first = std::ranges::upper_bound(set.intervals(), visit.start, {}, &Interval::end);
  const auto past = std::ranges::lower_bound(set.intervals(), visit.end, {}, &Interval::start);
  return first < past ? Interval{std::max(first->start, visit.start), std::min((past - 1)->end, visit.end)}
                      : Interval{};
}

/// The time on the way to each kernel's first run, in which it is loaded or planned.
IntervalSet cold_time(const Course& course) {
  std::vector<Interval> times = course.compiling.intervals();
  for (size_t i = 1; i < course.launches.size(); ++i) {
    const LaunchRow& launch = course.launches[i];
    if (launch.first_use) times.push_back({course.launches[i - 1].time, launch.time});
  }
  return IntervalSet(std::move(times));
}

/// A loop that only fills the memory which it allocates sets the program up.
bool only_fills_memory(const Course& course, const SiteGroup& group) {
  const Interval time{group.launches.front()->time, group.launches.back()->time};
  const auto allocations = std::ranges::count_if(course.allocations, [&](Nanos at) { return time.contains(at); });
  const auto computes_later = [&](const LaunchRow& launch) { return launch.computes && launch.time > time.end; };
  return allocations * 4 >= std::ssize(group.launches) && std::ranges::any_of(course.launches, computes_later);
}

/// A model that is called once repeats its layers, and not the lines before and after them.
bool is_one_pass(const SiteGroup& group) {
  const auto first = std::ranges::find_if(group.launches, &LaunchRow::in_model);
  const std::span all(first, std::ranges::find_if_not(first, group.launches.end(), &LaunchRow::in_model));
  if (all.size() * 2 <= group.launches.size() || all.front()->mark != 0) return false;
  const auto is_first = [&](const LaunchRow* launch) { return launch->stack == all.front()->stack; };
  const auto is_last = [&](const LaunchRow* launch) { return launch->stack == all.back()->stack; };
  const auto middle = all.begin() + std::ssize(all) / 2;
  return std::none_of(middle, all.end(), is_first) && std::none_of(all.begin(), middle, is_last);
}

/// Whether more kernels follow the last loop, and for longer, than all the work up to there. That is no shut-down, even
/// if none of them repeats, as where each step builds a graph of its own.
bool is_outlasted(const Course& course, const std::vector<SiteGroup>& groups) {
  const LaunchRow* last = nullptr;
  for (const SiteGroup& group : groups) {
    if (group.is_loop && !group.launches.empty()) last = std::max(last, group.launches.back());
  }
  if (last == nullptr) return false;
  const LaunchRow* const first = course.launches.data();
  const std::span later(last + 1, first + course.launches.size());
  return std::ranges::count_if(later, &LaunchRow::computes) > last + 1 - first &&
         later.back().start - last->start > last->start - first->start;
}

}  // namespace

Loops::Loops(const Course& course, DeviceId device, const IntervalSet& utilized, Nanos end, bool on_framework)
    : group_of(course.sites.size()),
      site_ns(course.sites.size()),
      site_spans(course.sites.size(), {kForever, -kForever}) {
  for (size_t i = 0; i < course.stays.size(); ++i) {
    const Interval time = time_of_stay(course.stays, i, end);
    const uint32_t site = course.stays[i].site;
    site_ns[site] += time.length() - course.compiling.overlap(time);
    site_spans[site] = {std::min(site_spans[site].start, time.start), time.end};
  }
  const std::vector<uint32_t> roots = SiteJoiner(course, device, site_ns, on_framework).join_all();
  std::map<uint32_t, uint32_t> numbers;
  for (uint32_t site = 0; site < roots.size(); ++site) {
    const auto [number, added] = numbers.try_emplace(roots[site], groups.size());
    if (added) groups.push_back({.doing = course.sites[site].doing});
    SiteGroup& group = groups[group_of[site] = number->second];
    group.sites.push_back(site);
    group.roles.add(course.sites[site].roles);
    group.hints = hints_for(course, group.roles, on_framework);
  }
  for (const LaunchRow& launch : course.launches) {
    if (launch.device == device && !course.compiling.contains(launch.time))
      groups[group_of[launch.site]].launches.push_back(&launch);
  }
  size_t next = 0;
  for (size_t i = 0; i < course.stays.size(); ++i) {
    const Interval time = time_of_stay(course.stays, i, end);
    SiteGroup& group = groups[group_of[course.stays[i].site]];
    if (group.visits.empty() || group.visits.back().end != time.start) group.visits.push_back(time);
    group.visits.back().end = time.end;
    // Only a wait that logged launches follow can be compared with their number.
    const size_t before = next;
    while (next < course.launches.size() && course.launches[next].time < time.end) ++next;
    if (next > before && i > 0 && group_of[course.stays[i - 1].site] == group_of[course.stays[i].site])
      group.hints.requests += course.sites[course.stays[i - 1].site].states.top() == ThreadState::requests ? 1 : 0;
  }

  const IntervalSet cold = cold_time(course);
  std::vector<Interval> work = utilized.intervals();
  if (const auto gpu = course.gpus.find(device); gpu != course.gpus.end())
    work.insert(work.end(), gpu->second.working.begin(), gpu->second.working.end());
  const IntervalSet working(std::move(work));
  const IntervalSet sampled_work = utilized.subtract(course.compiling);
  double all_kernels = 0;
  for (const LaunchRow& launch : course.launches)
    all_kernels += launch.computes && launch.device == device ? launch.gpu_ns : 0;

  Nanos largest = 0;
  for (SiteGroup& group : std::span(groups).subspan(1)) {
    double kernel_ns = 0;
    size_t repeats = 0;
    size_t setting_up = 0;
    for (const LaunchRow* launch : group.launches) {
      kernel_ns += launch->computes ? launch->gpu_ns : 0;
      repeats += launch->computes && !launch->first_use ? 1 : 0;
      setting_up += launch->setting_up ? 1 : 0;
    }
    Nanos time = 0;
    Nanos sampled = 0;
    for (const Interval visit : group.visits) {
      const Interval active = hull_within(working, visit);
      group.warm_ns += active.length() - cold.overlap(active);
      time += visit.length();
      sampled += sampled_work.overlap(visit);
    }
    group.warm_ns = std::max(group.warm_ns, static_cast<Nanos>(kernel_ns));
    const bool one_pass = is_one_pass(group);
    if (!one_pass) group.opener = find_opener(group.launches, group.hints);
    group.steps = group.opener.positions(group.launches).size();
    const bool seen_at_work =
        sampled >= limits::kShortestPhase && (sampled * 3 >= time || group.roles.has(Role::model));
    group.computes = kernel_ns > 0 || seen_at_work;
    const bool repeated = group.steps >= 2 || group.opener.by == Opener::By::mark ||
                          (repeats >= kFewestRepeats && !one_pass) || seen_at_work;
    const bool fills = repeated && !group.computes && only_fills_memory(course, group);
    fills_memory |= fills;
    const auto waits = [&](uint32_t site) { return course.sites[site].only_waits(); };
    group.is_loop = repeated && !fills && !(group.launches.empty() && std::ranges::all_of(group.sites, waits)) &&
                    group.doing != Doing::saving && setting_up * 2 <= group.launches.size();
    if (group.is_loop && group.computes) largest = std::max(largest, group.warm_ns);
    // One long kernel can be a stage of its own, beside loops.
    group.is_loop |= kernel_ns > 0.1 * all_kernels && kernel_ns >= limits::kShortestPhase && setting_up == 0;
  }
  for (SiteGroup& group : groups) {
    const Nanos each = group.warm_ns / std::max<Nanos>(std::ssize(group.visits), 1);
    const bool notable = group.warm_ns >= largest || each >= kSecond || group.doing == Doing::evaluating ||
                         (ratio(group.warm_ns, largest) >= kMinorLoop &&
                          (group.visits.size() < limits::kRecurring || each * 4 >= limits::kShortestPhase));
    // Beside kernels, a loop of copies loads or stores data.
    group.is_loop &= notable && !group.visits.empty() && (group.computes || largest == 0);
  }
  if (!is_outlasted(course, groups)) return;
  for (SiteGroup& group : groups) group.is_loop = false;
}

}  // namespace gpuwhy
