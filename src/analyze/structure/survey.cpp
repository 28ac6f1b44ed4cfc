#include "analyze/structure/survey.hpp"

#include <numeric>

#include "analyze/structure/timeline.hpp"
#include "analyze/thresholds.hpp"
#include "model/call_kinds.hpp"

namespace gpuwhy {
namespace {

/// Shared among the processes that use a GPU, so that the summary takes less memory than the second pass does.
constexpr size_t kMostLaunches = 2'000'000;
constexpr size_t kFirstLaunches = 300'000;
constexpr size_t kLaunchesOfNewSite = 100'000;
constexpr size_t kMostAllocations = 100'000;

/// Beyond so many stays, which is about seven hours, only long ones are kept. That length doubles with each further
/// lot.
constexpr size_t kMostStays = 500'000;
constexpr size_t kLotOfStays = 250'000;

/// The host runs about a thousand launches ahead of the GPU, and the calls between them are numbered too.
constexpr size_t kOpenCalls = 1U << 15U;

constexpr Nanos kShortGap = 10 * kMillisecond;

/// A stack is read while its thread runs, and so can lose its outer frames. A new outermost frame must be seen this
/// often in a row, and for the length of a phase.
constexpr size_t kSamplesOfNewRoot = 4;

/// Utilization from which a GPU counts as having work.
constexpr double kInUsePct = 2;

bool gives_work(CallKind kind) {
  return kind == CallKind::launch || kind == CallKind::copy || kind == CallKind::copy_async || kind == CallKind::memset;
}

}  // namespace

bool OptimizerKernels::has(const Recording& recording, const CallPaths::Place& place, const Operation& operation) {
  if (recording.frames[place.root].language == Language::python) return place.optimizing;
  const auto name = static_cast<size_t>(operation.name);
  if (name > recording.strings.size()) return false;
  by_name_.resize(std::max(by_name_.size(), name + 1), -1);
  if (by_name_[name] < 0) {
    const auto knows = [&](const Framework& framework) {
      return framework.is_optimizer_kernel != nullptr && framework.is_optimizer_kernel(recording.text(operation.name));
    };
    by_name_[name] = std::ranges::any_of(frameworks(), knows) ? 1 : 0;
  }
  return by_name_[name] != 0;
}

class Survey::Follower {
 public:
  Follower(Survey& survey, const Recording& recording, ProcessId process)
      : survey_(survey),
        paths_(*survey.paths),
        main_(static_cast<ThreadId>(recording.processes[process].pid)),
        sampled_(recording.fact(FactKey::trace) || recording.fact(FactKey::watch)) {
    const auto users = static_cast<size_t>(std::ranges::count_if(recording.processes.rows(), &Process::tracer_worked));
    room_ = std::max(kFirstLaunches / std::max<size_t>(users, 1), kLaunchesOfNewSite);
    most_ = std::max(kMostLaunches / std::max<size_t>(users, 1), kFirstLaunches);
    std::vector<Interval> traced;
    for (const Traced& window : recording.traced.rows()) {
      if (window.process == process || window.process == ProcessId::none) traced.push_back(when(window));
    }
    course_.traced = IntervalSet(std::move(traced));
  }

  void add(const Recording& recording, const Range& range);
  void add(const Recording& recording, const Call& call);
  void add(const Recording& recording, const HostSample& sample);
  void add(const Recording& recording, const Operation& operation);
  Course finish();

 private:
  struct OpenCall {
    uint64_t correlation = 0;
    Nanos time = 0;
    StackId stack{};
    uint32_t site = 0;
    uint32_t mark = 0;
    uint32_t logged = kUnseen;  ///< The position of its launch.
  };
  static constexpr uint32_t kUnseen = UINT32_MAX;
  static constexpr uint32_t kLeftOut = UINT32_MAX - 1;

  struct LongRange {
    Nanos end = 0;
    StringId name{};
    Doing doing{};
  };

  uint32_t site_at(const CallPaths::Place& place, Nanos time);
  void see(uint32_t site, Nanos time, Nanos spacing);
  bool leads(const HostSample& sample, const CallPaths::Place& place);
  void take(const HostSample& sample);
  void take_held();

  /// Weights that were mapped into memory are read only as they are moved to the GPU.
  bool loads_weights(Roles roles) const {
    return !roles.has(Role::loading_data) &&
           (roles.has(Role::loading_weights) || (roles.has(Role::setting_up) && !course_.loading.empty()));
  }
  void add_time(const CallPaths::Place& place, uint32_t site, Interval time);
  void name_sites_by_work();
  void place_the_rest();

  Survey& survey_;
  const CallPaths& paths_;
  Course course_;
  std::map<std::tuple<PathId, Doing, StringId>, uint32_t> sites_{{{}, 0}};
  std::vector<bool> launched_from_;
  std::vector<LongRange> ranges_;
  Range step_;
  std::vector<OpenCall> open_;
  OptimizerKernels optimizer_;
  size_t room_ = 0;  ///< For more launches.
  size_t most_ = 0;

  ThreadId main_;
  bool sampled_;  ///< Its stacks were read from outside.
  ThreadId leader_ = 0;
  ThreadId launcher_ = 0;
  Nanos led_ = -kForever;  ///< When the leader was last seen.
  Nanos waits_until_ = -kForever;
  Nanos kernels_until_ = -kForever;
  bool launched_unseen_ = false;  ///< Since the latest stack, by a call that has none.
  std::optional<Nanos> seen_;

  StringId root_{};
  bool new_leader_ = false;
  StringId held_root_{};
  std::vector<HostSample> held_;  ///< The latest samples, none of which has the usual root.
  uint32_t previous_site_ = 0;
  const CallPaths::Place* previous_ = nullptr;
  Nanos previous_time_ = 0;
};

uint32_t Survey::Follower::site_at(const CallPaths::Place& place, Nanos time) {
  std::erase_if(ranges_, [&](const LongRange& range) { return range.end <= time; });
  Doing doing = place.doing;
  for (const LongRange& range : ranges_) doing = std::max(doing, range.doing);
  const StringId range = ranges_.empty() ? StringId::none : ranges_.back().name;
  uint32_t number = course_.stays.empty() ? 0 : course_.stays.back().site;
  if (const Site& last = course_.sites[number]; last.path != place.path || last.doing != doing || last.range != range) {
    const auto [entry, added] = sites_.try_emplace({place.path, doing, range}, course_.sites.size());
    if (added) course_.sites.push_back({place.path, doing, range});
    number = entry->second;
  }
  course_.framed |= number != 0;
  Roles roles = place.roles;
  if (!place.optimizing) roles.remove(Role::optimizing);  // Its step can be given the whole pass to run.
  course_.sites[number].roles.add(roles);
  return number;
}

/// The change is taken to lie halfway from the last time that the process was seen.
void Survey::Follower::see(uint32_t site, Nanos time, Nanos spacing) {
  std::vector<Stay>& stays = course_.stays;
  if (stays.size() > kMostStays)
    spacing = limits::kShortestPhase << std::min<size_t>((stays.size() - kMostStays) / kLotOfStays, 10);
  time = std::max(time, seen_.value_or(time));
  if (!stays.empty() && stays.back().site != site && seen_ >= step_.start && time < step_.end)
    course_.in_one_step.emplace(stays.back().site, site);
  if (stays.empty() || (stays.back().site != site && time - stays.back().start >= spacing))
    stays.push_back({time - (std::min(time - seen_.value_or(time), limits::kLongestHostSample) / 2), site});
  seen_ = time;
  launched_unseen_ = false;
}

void Survey::Follower::add(const Recording& recording, const Range& range) {
  if (range.kind == RangeKind::step) step_ = range;
  const std::string& domain = recording.text(range.domain);
  if (range.kind != RangeKind::range || (!domain.empty() && domain != "gpuwhy")) return;
  const std::string& name = recording.text(range.name);
  const Doing doing = name == "checkpoint" ? Doing::saving : name == "evaluate" ? Doing::evaluating : Doing::own_work;
  // A number in its name makes it one of many, such as an epoch.
  const bool names_phase =
      when(range).length() >= limits::kShortestPhase && name.find_first_of("0123456789#") == std::string::npos;
  if (doing == Doing::own_work && !names_phase) return;
  std::erase_if(ranges_, [&](const LongRange& each) { return each.end <= range.start; });
  constexpr size_t kDeepest = 16;
  if (ranges_.size() < kDeepest) ranges_.push_back({range.end, range.name, doing});
}

void Survey::Follower::add(const Recording& recording, const Call& call) {
  if (call.kind == CallKind::allocate && course_.allocations.size() < kMostAllocations)
    course_.allocations.push_back(call.start);
  if (is_synchronize(call.kind) && call.thread == leader_) waits_until_ = call.end;
  if (!gives_work(call.kind) || call.correlation == 0) return;
  open_.resize(kOpenCalls);
  OpenCall& open = open_[call.correlation % kOpenCalls];
  if (open.correlation == call.correlation) return;
  open = {call.correlation, call.start, call.stack, kUnseen, call.start < step_.end ? mark_of(step_) : 0};

  const CallPaths::Place& place = paths_[call.stack];
  if (call.kind == CallKind::launch) launcher_ = call.thread;
  // Threads that only copy serve whatever phase the others are in.
  if (place.path != PathId::none && (call.kind == CallKind::launch || call.thread == leader_)) {
    leader_ = call.thread;
    led_ = call.start;
    root_ = recording.frames[place.root].function;
    held_.clear();
    open.site = site_at(place, call.start);
    launched_from_.resize(course_.sites.size());
    if (!launched_from_[open.site]) room_ = std::max(room_, kLaunchesOfNewSite);
    launched_from_[open.site] = true;
    see(open.site, call.start, room_ > 0 ? 0 : 2 * kMillisecond);
  } else if (call.stack == StackId::none) {
    launched_unseen_ = true;
    const bool by_ranges = !previous_ && (!ranges_.empty() || !course_.stays.empty());
    if (by_ranges) see(site_at(place, call.start), call.start, 0);
  }
}

/// The thread that last launched a kernel leads, until it ends or the main thread gets to work.
bool Survey::Follower::leads(const HostSample& sample, const CallPaths::Place& place) {
  const bool takes_over =
      sample.thread == main_
          ? sample.time - led_ > (sample.state == ThreadState::running ? 1 : 2) * limits::kLongestHostSample
          : sample.thread == launcher_ && launched_unseen_ && (place.path != PathId::none || leader_ == 0);
  if (takes_over && std::exchange(leader_, sample.thread) != sample.thread) new_leader_ = true;
  if (sample.thread != leader_) return false;
  const bool at_work = sample.state == ThreadState::running || sample.time < waits_until_;
  if (at_work || leader_ == main_ || !place.roles.has(Role::awaiting)) led_ = sample.time;
  return true;
}

void Survey::Follower::add_time(const CallPaths::Place& place, uint32_t site, Interval time) {
  const Roles roles = place.roles;
  if (roles.has(Role::compiling)) {
    course_.compiling.append(time);
    if (roles.has(Role::building)) course_.building.append(time);
  } else if (roles.has(Role::importing)) {
    course_.sites[site].packages.add(place.package, time.length());
    course_.bytecode_ns += roles.has(Role::building) ? time.length() : 0;
  } else if (loads_weights(roles)) {
    course_.loading.append(time);
  }
}

void Survey::Follower::add(const Recording& recording, const HostSample& sample) {
  const CallPaths::Place& place = paths_[sample.stack];
  if (!leads(sample, place)) return;
  const StringId root = recording.frames[place.root].function;
  if (std::exchange(new_leader_, false) || (root_ == StringId::none && place.path != PathId::none)) root_ = root;
  const bool usual = root == root_ || !sampled_;
  if (usual) held_.clear();
  if (usual) return take(sample);
  held_.push_back(sample);
  held_root_ = root;
  if (held_.size() >= kSamplesOfNewRoot && sample.time - held_.front().time >= limits::kShortestPhase) take_held();
}

void Survey::Follower::take_held() {
  root_ = held_root_;
  for (const HostSample& sample : std::exchange(held_, {})) take(sample);
}

void Survey::Follower::take(const HostSample& sample) {
  // A deep stack often changes while it is read, and that does not end an import.
  const bool unread = sample.stack == StackId::none && previous_ != nullptr && previous_->roles.has(Role::importing);
  const CallPaths::Place& place = unread ? *previous_ : paths_[sample.stack];
  // Another tool's frames have no lines, and so a function that waits is also where it launches.
  const bool blocked =
      sample.time < waits_until_ || place.roles.has(Role::synchronizing) || place.roles.has(Role::reading_back);
  const bool kernels_run =
      sample.time < kernels_until_ + kMillisecond || !course_.traced.contains(sample.time) || launched_unseen_;
  const bool waits = sampled_ && blocked && (kernels_run || sample.time < waits_until_);
  // Imports nest more deeply than a stack is read, which then lacks the user's line.
  const bool too_deep = place.path == PathId::none && place.roles.has(Role::importing);
  const bool stays = ((waits && !launched_unseen_) || too_deep) && !course_.stays.empty();
  const uint32_t number = stays ? course_.stays.back().site : site_at(place, sample.time);
  const Nanos middle = previous_ != nullptr ? std::midpoint(previous_time_, sample.time) : sample.time;
  if (previous_ != nullptr) add_time(*previous_, previous_site_, {previous_time_, middle});
  add_time(place, number, {middle, sample.time});
  previous_ = &place;
  previous_site_ = number;
  previous_time_ = sample.time;
  see(number, sample.time, 0);
  if (stays) return;
  Site& site = course_.sites[number];
  site.states.add(sample.state);
  site.importing += place.roles.has(Role::importing) ? 1 : 0;
  site.awaiting += sample.state == ThreadState::requests || place.roles.has(Role::awaiting) ? 1 : 0;
  site.synchronizing += waits ? 1 : 0;
}

void Survey::Follower::add(const Recording& recording, const Operation& operation) {
  OpenCall unknown{.time = operation.start, .site = kUnseen, .mark = operation.start < step_.end ? mark_of(step_) : 0};
  const bool has_call = operation.correlation != 0 && !open_.empty() &&
                        open_[operation.correlation % kOpenCalls].correlation == operation.correlation;
  OpenCall& call = has_call ? open_[operation.correlation % kOpenCalls] : unknown;
  Course::OnGpu& gpu = course_.gpus[operation.device];
  ++gpu.operations;
  if (computes(operation)) kernels_until_ = std::max(kernels_until_, operation.end);
  const bool goes_on = !gpu.working.empty() && call.time - gpu.working.intervals().back().end < kShortGap;
  gpu.working.append({goes_on ? gpu.working.intervals().back().start : call.time, operation.end});

  const CallPaths::Place& place = paths_[call.stack];
  const Roles roles = call.stack != StackId::none || previous_ == nullptr ? place.roles : previous_->roles;
  if (operation.direction == Direction::to_device && loads_weights(roles))
    course_.loaded_bytes += operation.bytes.value_or(0);
  const bool first_use =
      computes(operation) && survey_.first_runs.try_emplace(kind_of(operation), operation.start).second;
  if (first_use) room_ = std::max(room_, kLaunchesOfNewSite);

  std::vector<LaunchRow>& launches = course_.launches;
  if (call.logged == kUnseen && (room_ == 0 || launches.size() >= most_)) call.logged = kLeftOut;
  course_.cut_short |= call.logged == kLeftOut;
  if (call.logged == kLeftOut) return;
  if (call.logged == kUnseen) {
    --room_;
    launches.reserve(most_);  // Room that stays unused costs nothing, while a table that grows is held twice.
    call.logged = static_cast<uint32_t>(launches.size());
    launches.push_back({.time = call.time,
                        .start = operation.start,
                        .kind = kind_of(operation),
                        .stack = call.stack,
                        .line = paths_.last_frame(place.path),
                        .mark = call.mark,
                        .site = call.site,
                        .device = operation.device,
                        .optimizing = optimizer_.has(recording, place, operation),
                        .in_model = place.roles.has(Role::model),
                        .setting_up = roles.has(Role::setting_up) || roles.has(Role::loading_weights)});
  }
  LaunchRow& launch = launches[call.logged];
  launch.gpu_ns += static_cast<float>(operation.duration());
  launch.computes |= computes(operation);
  launch.first_use |= first_use;
  // It takes a few updates to find their rhythm, however long the first one took.
  if (first_use && launch.optimizing) room_ = std::max(room_, 3 * launches.size());
}

void Survey::Follower::name_sites_by_work() {
  std::unordered_map<uint64_t, uint32_t> by_kind;
  course_.stays.clear();
  course_.in_one_step.clear();
  for (LaunchRow& launch : course_.launches) {
    const auto [entry, added] = by_kind.try_emplace(launch.mark != 0 ? UINT64_MAX : launch.kind, course_.sites.size());
    if (added) course_.sites.emplace_back();
    launch.site = entry->second;
    if (course_.stays.empty() || course_.stays.back().site != launch.site)
      course_.stays.push_back({launch.time, launch.site});
  }
}

/// Work that is launched from outside the program's own code can be a loop too.
void Survey::Follower::place_the_rest() {
  const auto site = static_cast<uint32_t>(course_.sites.size());
  course_.sites.emplace_back();
  if (const Nanos first = course_.launches.front().time; first < course_.stays.front().start)
    course_.stays.insert(course_.stays.begin(), {first, site});
  for (LaunchRow& launch : course_.launches) {
    const auto next = std::ranges::upper_bound(course_.stays, launch.time, {}, &Stay::start);
    if (launch.site == 0 && next != course_.stays.begin()) launch.site = (next - 1)->site = site;
  }
}

Course Survey::Follower::finish() {
  if (held_.size() >= kSamplesOfNewRoot) take_held();
  const auto earlier = [](const LaunchRow& one, const LaunchRow& other) { return one.time < other.time; };
  if (!std::is_sorted(course_.launches.begin(), course_.launches.end(), earlier))
    std::stable_sort(course_.launches.begin(), course_.launches.end(), earlier);
  size_t next = 0;
  size_t placed = 0;
  for (LaunchRow& launch : course_.launches) {
    while (next < course_.stays.size() && course_.stays[next].start <= launch.time) ++next;
    if (launch.site == kUnseen) {
      const Stay stay = next > 0 ? course_.stays[next - 1] : Stay{};
      const bool strayed =
          course_.sites[stay.site].only_waits() || (stay.site == 0 && launch.time - stay.start < kShortGap);
      launch.site = strayed && next > 1 ? course_.stays[next - 2].site : stay.site;
    }
    placed += launch.site != 0 ? 1 : 0;
  }
  course_.by_samples =
      std::ranges::all_of(course_.launches, [](const LaunchRow& row) { return row.line == FrameId::none; });
  course_.framed &= placed * 2 >= course_.launches.size();
  if (!course_.framed) name_sites_by_work();
  if (course_.framed && !course_.stays.empty() && placed < course_.launches.size()) place_the_rest();
  return std::move(course_);
}

Survey::Survey(const Recording& recording)
    : stacks(std::make_shared<StackReader>(recording)),
      paths(std::make_shared<CallPaths>(recording, *stacks)),
      followers_(recording.processes.size() + 1) {}

Survey::~Survey() = default;

Survey::Follower* Survey::follower(const Recording& recording, ProcessId process) {
  const auto index = static_cast<size_t>(process) < followers_.size() ? static_cast<size_t>(process) : 0;
  if (!followers_[index]) followers_[index] = std::make_unique<Follower>(*this, recording, process);
  return followers_[index].get();
}

void Survey::add(const Recording& stretch) {
  // The tables are taken together in order of time, so that the cuts between stretches change nothing.
  std::tuple rest(std::span(stretch.ranges), std::span(stretch.calls), std::span(stretch.host_samples),
                  std::span(stretch.operations));
  const auto next_of = [](const auto& rows) { return rows.empty() ? INT64_MAX : when(rows.front()).start; };
  const auto take = [&](auto& rows, Nanos time) {
    for (; !rows.empty() && next_of(rows) == time; rows = rows.subspan(1))
      follower(stretch, rows.front().process)->add(stretch, rows.front());
  };
  while (std::apply([](const auto&... rows) { return (!rows.empty() || ...); }, rest)) {
    const Nanos time = std::apply([&](const auto&... rows) { return std::min({next_of(rows)...}); }, rest);
    std::apply([&](auto&... rows) { (take(rows, time), ...); }, rest);
  }
  for (const Sample& sample : stretch.samples) {
    if (!sample.utilization_pct) continue;
    const Nanos until = sample.time - (2 * limits::kUtilizationLag);
    const Nanos from = std::exchange(sampled_.try_emplace(sample.device, until).first->second, until);
    if (*sample.utilization_pct >= kInUsePct) utilized[sample.device].append({from, until});
  }
  for (const ProcessSample& sample : stretch.process_samples) first_listed.try_emplace(sample.process, sample.time);
}

std::map<ProcessId, Course> Survey::finish() {
  std::map<ProcessId, Course> courses;
  for (size_t i = 0; i < followers_.size(); ++i) {
    if (followers_[i]) courses.emplace(static_cast<ProcessId>(i), std::exchange(followers_[i], {})->finish());
  }
  return courses;
}

}  // namespace gpuwhy
