#include "analyze/structure/naming.hpp"

#include "analyze/structure/name_hints.hpp"
#include "analyze/thresholds.hpp"
#include "base/text.hpp"

namespace gpuwhy {
namespace {

/// A function or range stands for a loop if each has this share of the other's time.
constexpr double kMostOfIt = 0.8;
constexpr double kNearlyAll = 0.95;  ///< Of the loop's launches.

/// Host work with less than this share of the recording gets no name.
constexpr double kWorthAName = 0.01;

/// Of those that neither train nor evaluate, so many are phases of their own.
constexpr size_t kMostLoops = 6;

/// A function, by its name and its file; or a range, by its name alone.
struct Scope {
  StringId name{};
  StringId file{};
  bool is_range = false;

  auto operator<=>(const Scope&) const = default;
};

/// Its range, and then its functions from the outermost.
std::vector<Scope> scopes_of(const Recording& recording, const CallPaths& paths, const Site& site) {
  std::vector<Scope> scopes;
  if (site.range != StringId::none) scopes.push_back({site.range, {}, true});
  for (const FrameId id : paths.frames(site.path)) {
    const Frame& frame = recording.frames[id];
    const Scope scope{frame.function, frame.file};
    if (frame.user && std::ranges::count(scopes, scope) == 0) scopes.push_back(scope);
  }
  return scopes;
}

uint32_t main_site(const Loops& loops, const SiteGroup& group) {
  Tally<uint32_t> sites;
  for (const LaunchRow* launch : group.launches) sites.add(launch->site, launch->gpu_ns + 1);
  return sites.empty() ? std::ranges::max(group.sites, {}, [&](uint32_t site) { return loops.site_ns[site]; })
                       : sites.top();
}

class Namer {
 public:
  Namer(const Recording& recording, const CallPaths& paths, const Course& course, const Loops& loops, Nanos steady_from,
        Interval extent)
      : recording_(recording),
        paths_(paths),
        course_(course),
        loops_(loops),
        steady_from_(steady_from),
        extent_(extent),
        labels_(course.sites.size()) {
    for (const Site& site : course.sites) scopes_.push_back(scopes_of(recording, paths, site));
    for (uint32_t site = 0; site < scopes_.size(); ++site) {
      for (const Scope& scope : scopes_[site]) sites_in_[scope].push_back(site);
    }
    find_wrappers();
  }

  std::vector<std::optional<PhaseLabel>> label_all() {
    find_holders();
    for (Loop& loop : found_) label_loop(loop);
    for (const Loop& loop : found_) label_around(loop);
    pool_short_loops();
    for (uint32_t site = 1; site < labels_.size(); ++site) {
      if (!labels_[site]) labels_[site] = host_label(site);
    }
    drop_minor_names();
    for (uint32_t site = 1; site < labels_.size(); ++site) {
      if (!labels_[site]) labels_[site] = unnamed_label(site);
    }
    return std::move(labels_);
  }

 private:
  struct Loop {
    const SiteGroup* group = nullptr;
    PhaseKind kind{};
    std::vector<Scope> holders;  ///< The scopes that have most of its time, the outermost first.
    PhaseLabel label;

    Tally<FrameId> lines;  ///< Of its launches.

    /// The same code runs both, as it does a loop and its warm-up.
    bool is_like(const Loop& other) const {
      double common = 0;
      for (const auto& [line, count] : lines)
        common += line != FrameId::none && other.lines.share(line) > 0 ? count : 0;
      return kind == other.kind && (common * 2 > lines.total() || (!holders.empty() && !other.holders.empty() &&
                                                                   holders.back() == other.holders.back()));
    }
  };

  /// A line that calls several of the user's functions, as in a timer, calls whatever it is given.
  void find_wrappers() {
    std::map<FrameId, std::set<StringId>> callees;
    for (const Site& site : course_.sites) {
      const std::vector<FrameId> frames = paths_.frames(site.path);
      for (size_t i = 1; i < frames.size(); ++i) {
        const Frame& caller = recording_.frames[frames[i - 1]];
        const std::string& callee = recording_.text(recording_.frames[frames[i]].function);
        const std::string_view called = std::string_view(callee).substr(callee.find_last_of(".:") + 1);
        if (recording_.frames[frames[i]].user && !contains(recording_.text(caller.source), called))
          callees[frames[i - 1]].insert(recording_.frames[frames[i]].function);
      }
    }
    std::map<FrameId, double> direct;
    for (uint32_t site = 0; site < course_.sites.size(); ++site)
      direct[paths_.last_frame(course_.sites[site].path)] += static_cast<double>(loops_.site_ns[site]);
    for (const auto& [line, functions] : callees) {
      const Frame& frame = recording_.frames[line];
      const Scope scope{frame.function, frame.file};
      // A line that runs a library's loop also calls back several, but much of its time is the library's.
      if (functions.size() > 1 && frame.source != StringId::none && direct[line] < 0.01 * time_in(scope))
        wrappers_.insert(scope);
    }
  }

  bool can_name(const Scope& scope) const {
    const std::string& name = recording_.text(scope.name);
    return scope.is_range || (!is_entry_point(name) && !is_anonymous(name) && !wrappers_.contains(scope));
  }

  template <class Counts = bool (*)(uint32_t)>
  double time_in(const Scope& scope, Counts counts = [](uint32_t) { return true; }) const {
    double time = 0;
    if (const auto sites = sites_in_.find(scope); sites != sites_in_.end()) {
      for (const uint32_t site : sites->second) time += counts(site) ? static_cast<double>(loops_.site_ns[site]) : 0;
    }
    return time;
  }

  void find_holders() {
    for (const SiteGroup& group : loops_.groups) {
      if (!group.is_loop) continue;
      Loop& loop = found_.emplace_back(Loop{&group, kind_of_loop(recording_, paths_, course_, loops_, group)});
      const uint32_t number = loops_.group_of[group.sites.front()];
      double time = 0;
      for (const uint32_t site : group.sites) time += static_cast<double>(loops_.site_ns[site]);
      Tally<uint32_t> launches;
      for (const LaunchRow* launch : group.launches) launches.add(launch->site);
      for (const Scope& scope : scopes_[main_site(loops_, group)]) {
        const double inside = time_in(scope, [&](uint32_t site) { return loops_.group_of[site] == number; });
        double launched = 0;
        for (const uint32_t site : sites_in_.at(scope)) launched += launches.share(site);
        if (inside >= kMostOfIt * time && (launched >= kNearlyAll || launches.empty())) loop.holders.push_back(scope);
      }
      for (const auto& [site, count] : launches) {
        loop.lines.add(paths_.last_frame(course_.sites[site].path), count);
        if (launches.share(site) >= kWorthAName) looping_lines_.insert(paths_.last_frame(course_.sites[site].path));
      }
      holding_.insert(loop.holders.begin(), loop.holders.end());
    }
    // A model that runs with no gradient, once training has begun, is being evaluated.
    Nanos training = kForever;
    for (const Loop& loop : found_) {
      if (loop.kind == PhaseKind::train) training = std::min(training, loop.group->visits.front().start);
    }
    for (Loop& loop : found_) {
      const Roles roles = loop.group->roles;
      if (loop.kind == PhaseKind::loop && roles.has(Role::model) && !roles.has(Role::decoding) &&
          loop.group->visits.front().start > training)
        loop.kind = PhaseKind::evaluate;
    }
  }

  std::optional<Scope> scope_of(const Loop& loop, bool range) const {
    std::set<uint32_t> alike;
    std::set<uint32_t> unlike;
    std::set<Scope> shared;
    for (const Loop& other : found_) {
      if (&other == &loop || other.is_like(loop)) {
        alike.insert(loops_.group_of[other.group->sites.front()]);
      } else if (other.group->doing == loop.group->doing || loop.group->doing != Doing::own_work) {
        unlike.insert(loops_.group_of[other.group->sites.front()]);
        shared.insert(other.holders.begin(), other.holders.end());
      }
    }
    std::optional<Scope> innermost;
    for (const Scope& scope : loop.holders) {
      if (scope.is_range != range || !can_name(scope) || shared.contains(scope)) continue;
      // A helper that other loops call too, such as one that gives a batch's loss, does not tell this one from them.
      if (innermost && time_in(scope, [&](uint32_t site) { return unlike.contains(loops_.group_of[site]); }) > 0)
        continue;
      const double own = time_in(scope, [&](uint32_t site) { return alike.contains(loops_.group_of[site]); });
      if (own >=
          kMostOfIt * time_in(scope, [&](uint32_t site) { return course_.sites[site].doing == loop.group->doing; }))
        return scope;
      innermost = scope;
    }
    return innermost;
  }

  FrameId line_of(const Loop& loop) const {
    return paths_.last_frame(course_.sites[main_site(loops_, *loop.group)].path);
  }

  void label_loop(Loop& loop) {
    const std::optional<Scope> function = scope_of(loop, false);
    const std::optional<Scope> range = scope_of(loop, true);
    loop.label = {.kind = loop.kind, .is_loop = true};
    if (function || range) loop.label.name = recording_.text(range.value_or(function.value_or(Scope{})).name);
    if (function) {
      loop.label.function = function->name;
    } else if (!loop.holders.empty() && !loop.holders.back().is_range) {
      loop.label.function = loop.holders.back().name;
    }
    if (loop.group->doing == Doing::evaluating) loop.label.name = name_of(PhaseKind::evaluate);
    // Two loops with no name are two phases, unless the same code runs them.
    if (loop.label.name.empty()) {
      const auto first = std::ranges::find_if(found_, [&](const Loop& other) {
        return &other == &loop || (other.is_like(loop) && line_of(other) == line_of(loop) && course_.framed);
      });
      loop.label.number = static_cast<size_t>(first - found_.begin());
    }
    for (const uint32_t site : loop.group->sites) labels_[site] = loop.label;
    for (const std::optional<Scope>& scope : {range, function}) {
      if (scope) named_.try_emplace(*scope, &loop);
    }
  }

  /// The rest of a loop's function belongs to it, but for long work before its first step or after its last.
  void label_around(const Loop& loop) {
    const Interval span{loop.group->visits.front().start, loop.group->visits.back().end};
    double time = 0;
    for (const uint32_t site : loop.group->sites) time += static_cast<double>(loops_.site_ns[site]);
    for (const auto& [scope, owner] : named_) {
      if (!owner->is_like(loop) && owner != &loop) continue;
      const auto is_free = [&](uint32_t site) {
        return !labels_[site] && course_.sites[site].doing == loop.group->doing;
      };
      const auto is_outside = [&](uint32_t site) {
        return is_free(site) && span.overlap(loops_.site_spans[site]) == 0;
      };
      const bool apart = loop.kind != PhaseKind::evaluate && !scope.is_range &&
                         time_in(scope, is_outside) > std::max<double>(limits::kShortestPhase, 0.1 * time);
      for (const uint32_t site : sites_in_.at(scope)) {
        if (is_free(site) && !(apart && is_outside(site)) && !saving_label(site)) labels_[site] = loop.label;
      }
    }
  }

  /// A sweep over many kernels is many loops, none of which would be worth a finding alone.
  void pool_short_loops() {
    Tally<PhaseLabel> times;
    for (const Loop& loop : found_) {
      if (loop.kind == PhaseKind::loop) times.add(loop.label, loop.group->warm_ns);
    }
    const auto ranked = times.ranked();
    if (ranked.size() <= kMostLoops + 1) return;
    std::set<PhaseLabel> pooled;
    for (const auto& [label, time] : std::span(ranked).subspan(kMostLoops)) pooled.insert(label);
    for (std::optional<PhaseLabel>& label : labels_) {
      if (label && pooled.contains(*label))
        label = PhaseLabel{.name = "other loops", .kind = PhaseKind::loop, .is_loop = true};
    }
  }

  /// The outermost function around the site that only saves.
  std::optional<Scope> saving_scope(uint32_t site) const {
    for (const Scope& scope : scopes_[site]) {
      if (holding_.contains(scope) || !can_name(scope) || scope.is_range) continue;
      const auto [known, added] = saves_.try_emplace(scope);
      if (added) {
        const double saving = time_in(scope, [&](uint32_t each) { return course_.sites[each].doing == Doing::saving; });
        const double writing = time_in(scope, [&](uint32_t each) {
          return course_.sites[each].states.top() == ThreadState::file_write &&
                 loops_.site_spans[each].end > steady_from_;
        });
        known->second = kind_by_name(recording_.text(scope.name)) == PhaseKind::checkpoint ||
                        std::max(saving, writing) * 2 > time_in(scope);
      }
      if (known->second) return scope;
    }
    return std::nullopt;
  }

  /// What a site does in itself, whatever function it is in.
  std::optional<PhaseLabel> unnamed_label(uint32_t number) const {
    const Site& site = course_.sites[number];
    const Frame& line = recording_.frames[paths_.last_frame(site.path)];
    if (site.importing * 2 > site.states.total() &&
        (line.source == StringId::none || contains(recording_.text(line.source), "import")))
      return PhaseLabel{.kind = PhaseKind::import};
    return std::nullopt;
  }

  std::optional<PhaseLabel> saving_label(uint32_t number) const {
    const Site& site = course_.sites[number];
    if (loops_.site_spans[number].end <= steady_from_) return std::nullopt;
    if (const auto scope = saving_scope(number)) {
      // A callback that only calls the framework's own saving has no name for it.
      const std::string& name = recording_.text(scope->name);
      const auto in_framework = [&](uint32_t each) { return course_.sites[each].doing == Doing::saving; };
      const bool tells = kind_by_name(name) == PhaseKind::checkpoint || time_in(*scope, in_framework) == 0;
      return PhaseLabel{tells ? name : std::string(name_of(PhaseKind::checkpoint)), PhaseKind::checkpoint, scope->name};
    }
    const Frame& line = recording_.frames[paths_.last_frame(site.path)];
    const auto saves = [](std::string_view name) { return kind_by_name(name) == PhaseKind::checkpoint; };
    if (site.doing != Doing::saving && std::ranges::none_of(names_called(recording_.text(line.source)), saves))
      return std::nullopt;
    return PhaseLabel{std::string(name_of(PhaseKind::checkpoint)), PhaseKind::checkpoint, line.function};
  }

  std::optional<PhaseLabel> host_label(uint32_t number) const {
    const Site& site = course_.sites[number];
    const bool early = loops_.site_spans[number].end <= steady_from_;
    if (auto saving = saving_label(number)) return saving;
    if (site.doing == Doing::evaluating) {
      const auto loop =
          std::ranges::find(found_, Doing::evaluating, [](const Loop& each) { return each.group->doing; });
      return loop != found_.end() ? loop->label
                                  : PhaseLabel{std::string(name_of(PhaseKind::evaluate)), PhaseKind::evaluate};
    }
    if (site.only_waits()) return std::nullopt;
    std::optional<PhaseLabel> rest;
    for (const Scope& scope : scopes_[number]) {
      if (!can_name(scope) || (holding_.contains(scope) && !named_.contains(scope))) continue;
      // A step's own code, where it runs before the loop to warm it up.
      const auto is_scope = [&](FrameId line) {
        return Scope{recording_.frames[line].function, recording_.frames[line].file} == scope;
      };
      if (named_.contains(scope) ? looping_lines_.contains(paths_.last_frame(site.path))
                                 : std::ranges::any_of(looping_lines_, is_scope))
        return std::nullopt;
      const std::string& name = recording_.text(scope.name);
      if (named_.contains(scope)) {
        const PhaseKind kind = early ? PhaseKind::setup : PhaseKind::other;
        rest = PhaseLabel{std::string(name_of(kind)) + " in " + name, kind, scope.name};
        continue;
      }
      const bool only_early = !course_.launches.empty() && time_in(scope, [&](uint32_t each) {
                                                             return loops_.site_spans[each].end > steady_from_;
                                                           }) == 0;
      const bool evaluates = !only_early && kind_by_name(name) == PhaseKind::evaluate;
      PhaseLabel label{name,
                       only_early  ? PhaseKind::setup
                       : evaluates ? PhaseKind::evaluate
                                   : PhaseKind::other,
                       scope.name};
      if (scope.is_range) label.function = {};
      return label;
    }
    return rest;
  }

  void drop_minor_names() {
    struct Total {
      Nanos time = 0;
      Nanos visits = 0;
      bool told = false;  ///< By a framework or a mark.
    };
    std::map<PhaseLabel, Total> totals;
    std::vector<Total*> of_site(labels_.size());
    for (size_t site = 0; site < labels_.size(); ++site)
      of_site[site] = labels_[site] ? &totals[*labels_[site]] : nullptr;
    const Total* previous = nullptr;
    for (size_t i = 0; i < course_.stays.size(); ++i) {
      Total* const total = of_site[course_.stays[i].site];
      if (total != nullptr) total->time += time_of_stay(course_.stays, i, extent_.end).length();
      if (total != nullptr) total->told |= course_.sites[course_.stays[i].site].doing != Doing::own_work;
      if (total != nullptr && total != previous) ++total->visits;
      if (course_.stays[i].site != 0) previous = total;
    }
    for (size_t site = 0; site < labels_.size(); ++site) {
      const std::optional<PhaseLabel>& label = labels_[site];
      if (!label || label->is_loop || of_site[site]->told) continue;
      const Total total = *of_site[site];
      const bool notable = ratio(total.time, extent_.length()) >= kWorthAName || total.time >= 10 * kSecond;
      const bool has_kind = label->kind == PhaseKind::checkpoint || label->kind == PhaseKind::evaluate;
      if (!(notable || has_kind) || total.time < limits::kShortestPhase * total.visits) labels_[site].reset();
    }
  }

  const Recording& recording_;
  const CallPaths& paths_;
  const Course& course_;
  const Loops& loops_;
  Nanos steady_from_;
  Interval extent_;
  std::vector<std::optional<PhaseLabel>> labels_;
  std::vector<std::vector<Scope>> scopes_;  ///< Of each site.
  std::map<Scope, std::vector<uint32_t>> sites_in_;
  std::set<Scope> wrappers_;
  std::vector<Loop> found_;
  std::set<Scope> holding_;
  std::set<FrameId> looping_lines_;
  std::map<Scope, const Loop*> named_;
  mutable std::map<Scope, bool> saves_;
};

}  // namespace

PhaseKind kind_of_loop(const Recording& recording, const CallPaths& paths, const Course& course, const Loops& loops,
                       const SiteGroup& group) {
  if (group.doing == Doing::evaluating) return PhaseKind::evaluate;
  if (group.roles.has(Role::backward) || group.roles.has(Role::differentiating) || group.roles.has(Role::optimizing) ||
      group.opener.by == Opener::By::optimizer)
    return PhaseKind::train;

  // A compiled function shows no frames when it runs, so its name must tell: the innermost first.
  const Site& site = course.sites[main_site(loops, group)];
  std::vector<std::string_view> names =
      names_called(recording.text(recording.frames[paths.last_frame(site.path)].source));
  const std::vector<Scope> scopes = scopes_of(recording, paths, site);
  for (auto scope = scopes.rbegin(); scope != scopes.rend(); ++scope) names.emplace_back(recording.text(scope->name));
  for (const std::string_view name : names) {
    const auto is_it = [&](StringId function) { return recording.text(function) == name; };
    if (std::ranges::any_of(paths.differentiated(), is_it)) return PhaseKind::train;
    const std::optional<PhaseKind> kind = kind_by_name(name);
    // PyTorch cannot train a model with no backward pass.
    if (kind == PhaseKind::evaluate || (kind == PhaseKind::train && !group.roles.has(Role::model))) return *kind;
  }
  return PhaseKind::loop;
}

std::vector<std::optional<PhaseLabel>> label_sites(const Recording& recording, const CallPaths& paths,
                                                   const Course& course, const Loops& loops, Nanos steady_from,
                                                   Interval extent) {
  return Namer(recording, paths, course, loops, steady_from, extent).label_all();
}

}  // namespace gpuwhy
