#include "analyze/causes/blame.hpp"

namespace gpuwhy::causes {

bool PauseBlame::add(const Evidence& evidence, const Fix& fix,
                     const std::function<void(const HostPiece&, Nanos)>& visit) {
  if (evidence.idle.steady(cause_) == 0) return false;
  const Timeline& timeline = evidence.timeline;
  const Interval steady = evidence.phases.steady;
  several_loops_ = std::ranges::count_if(evidence.phases.gpu.openers,
                                         [](const Opener& opener) { return opener.by != Opener::By::nothing; }) > 1;
  IntervalSet caused;
  for (const IdlePiece& piece : evidence.idle.pieces) {
    if (piece.cause == cause_) caused.append({std::max(piece.start, steady.start), std::min(piece.end, steady.end)});
  }
  Index last_call = kNoIndex;
  std::vector<Nanos> idle_each;
  for (const HostPiece& piece : evidence.pauses.pieces()) {
    const Nanos idle = piece.cause == cause_ ? caused.overlap(piece.time) : 0;
    if (idle <= 0) continue;
    lines.add(evidence.host.stacks(), piece.stack, idle);
    states.add(piece.state, idle);
    threads.add(thread_of(timeline.calls[piece.call]), idle);
    processes.add(timeline.calls[piece.call]->process, idle);
    if (piece.gil_holder != 0) gil_holders.add(piece.gil_holder, idle);
    if (visit) visit(piece, idle);
    if (std::exchange(last_call, piece.call) == piece.call) {
      idle_each.back() += idle;
      continue;
    }
    idle_each.push_back(idle);
    const Interval pause = timeline.pause_before(piece.call);
    const Interval instance = timeline.traced.overlap(pause) == pause.length() ? pause : piece.time;
    instances.add(instance.length(), evidence.as_recorded(instance));
  }
  for (const Nanos idle : idle_each) idle_.add(idle);
  if (!evidence.is_worth_a_replay(evidence.idle.steady(cause_))) return true;
  // The fix also shortens pauses that came only once, and those are no part of the steady time.
  const Nanos stays = evidence.startup_ns + (fix.drops || fix.duration ? 0 : timeline.busy.overlap(steady));
  saved += std::min(evidence.replay.saved(fix), std::max<Nanos>(timeline.traced.overlap(steady) - stays, 0));
  return true;
}

bool PauseBlame::add(const SampledIdle& sampled) {
  const auto bounds = sampled.bounds.find(cause_);
  if (bounds == sampled.bounds.end()) return false;
  is_sampled_ = true;
  saved += std::llround(bounds->second.most);
  threads.add(sampled.thread, bounds->second.most);
  processes.add(sampled.thread.first, bounds->second.most);
  for (const auto& [activity, cause, idle] : sampled.pieces) {
    if (cause != cause_) continue;
    lines.add(sampled.segment.host.stacks(), activity->stack, idle);
    states.add(activity->state, idle);
    if (activity->state == ThreadState::gil && activity->gil_holder != 0) gil_holders.add(activity->gil_holder, idle);
  }
  return true;
}

Statement PauseBlame::describe(const Accounts& accounts, std::string_view name) const {
  const TraceSummary& trace = accounts.trace();
  const double total =
      instances.count() > 0 ? states.total() : trace.idle_share(cause_) * static_cast<double>(trace.steady_ns);
  Statement statement = Statement(name).time("idle", total).flag("at_most", is_sampled_);
  const double per_step = ratio(total, trace.steady_steps);
  const auto longer = idle_.from(idle_.weighted_median().mean() / 4);
  // The steps of a whole GPU are those of one loop, and the pauses may be in another.
  const bool own_steps = trace.steps && (accounts.of_phase != nullptr || !several_loops_);
  if (own_steps && longer.count * 2 > trace.steps->count() && per_step < static_cast<double>(trace.steps->median_ns)) {
    // The pause is a mean, so a few slow steps would make it seem nearly all of the median one.
    const Nanos mean = trace.steps->mean_ns();
    const bool uneven = trace.steps->slow > 0 && ratio(mean, trace.steps->median_ns) > 1 + limits::kFinding;
    return statement.time("idle_per_step", per_step)
        .time("step", uneven ? mean : trace.steps->median_ns)
        .flag("mean", uneven);
  }
  if (longer.count == 0) return statement;
  const double rest = total - longer.sum;
  return statement.time("idle_each", longer.mean())
      .count("times", known_when(longer.count > 1, longer.count))
      .flag("once", longer.count == 1)
      .time("rest", known_when(ratio(rest, total) >= limits::kNote, rest));
}

bool CallsBlame::add(const Evidence& evidence, const std::function<bool(Index)>& telling) {
  if (evidence.idle.steady(cause_) == 0) return false;
  constexpr double kUntelling = 1e-9;
  const Host& host = evidence.host;
  for (Index call = 0; call < evidence.timeline.calls.size(); ++call) {
    const auto [idle, cause] = evidence.idle.calls[call];
    if (cause != cause_) continue;
    const HostCall& at = evidence.timeline.calls[call];
    const double weight = static_cast<double>(idle) * (!telling || telling(call) ? 1 : kUntelling);
    const bool unseen = cause == Cause::sync && evidence.dependencies.calls[call].wait == Wait::none;
    names_.add(unseen ? StringId::none : at->name, weight);
    processes.add(at->process, idle);
    instances.add(at->duration() + idle, evidence.as_recorded({at->start, at->end + idle}));
    if (!unseen) {
      host.blame(*at.call, weight, lines);
      continue;
    }
    // Such a wait lies before its call.
    const Interval pause = evidence.timeline.pause_before(call);
    for (const Activity& activity : host.during(thread_of(at), pause)) {
      if (activity.state != ThreadState::running)
        lines.add(host.stacks(), activity.stack, ratio(weight * kUsualSamplePeriod, pause.length()));
    }
  }
  return true;
}

bool WorkBlame::add(const Evidence& evidence, std::span<const Index> candidates, const Shorter& shorter, Fix fix) {
  constexpr Nanos kBlameless = -1;
  std::vector<Nanos> durations;
  std::vector<Interval> times;
  Nanos gained = 0;
  for (const Index i : candidates) {
    // A tuner's candidates go when the tuning does.
    const bool stays = evidence.is_steady(i) && !evidence.pauses.planning().tunes(evidence.timeline.work[i].call);
    const std::optional<Nanos> fixed = stays ? shorter(i) : std::nullopt;
    if (!fixed) continue;
    durations.resize(evidence.timeline.work.size(), kBlameless);
    durations[i] = std::max<Nanos>(*fixed, 0);
    const Operation& operation = evidence.operation(i);
    times.push_back(when(operation));
    const Nanos gain = std::max<Nanos>(operation.duration() - durations[i], 0);
    gained += gain;
    before_ += static_cast<double>(operation.duration());
    after_ += static_cast<double>(operation.duration() - gain);
    if (const OperatorFacts* op = evidence.tasks[i].op)
      operators_.add({op->id, op->origin}, gain > 0 ? gain : operation.duration() / 100);
    kinds_[kind_of(operation)].add(operation.duration(), {operation, evidence.as_recorded(when(operation))});
  }
  if (times.empty()) return false;
  count_ += times.size();
  const Nanos time = IntervalSet(std::move(times)).length();
  time_ += time;
  std::map<StackId, Nanos> origins;
  const auto has_no_origin = [&](Index i) {
    if (durations[i] == kBlameless) return false;
    const StackId origin = evidence.origin_of(i);
    origins[origin] += evidence.operation(i).duration();
    return origin == StackId::none;
  };
  evidence.lines.add_gpu_time(has_no_origin, lines);
  for (const auto& [origin, weight] : origins) lines.add(evidence.host.stacks(), origin, weight);

  typical_ =
      std::ranges::max_element(kinds_, {}, [](const auto& kind) { return kind.second.sum(); })->second.median().example;
  (processes = {}).add(typical_.operation.process);
  (instances = {}).add(1, typical_.as_recorded);

  fix.duration = [&](Index i, Nanos duration) { return durations[i] != kBlameless ? durations[i] : duration; };
  if (evidence.is_worth_a_replay((fix.drops || fix.lag || fix.cost || fix.stops_waiting ? time : gained) +
                                 evidence.idle.steady(cause_)))
    saved += evidence.replay.saved(fix);
  return true;
}

bool WorkBlame::add(const Evidence& evidence, const Shortened& work, Fix fix) {
  constexpr Nanos kHeldUpFactor = 4;
  const auto key_of = [&](Index i) {
    const OperatorFacts* op = evidence.tasks[i].op;
    const Operation& operation = evidence.operation(i);
    return std::tuple(op != nullptr ? op->id : OperatorId::none, operation.name, operation.shape);
  };
  std::map<decltype(key_of(0)), std::vector<Nanos>> runs;
  for (const Index i : work.candidates) {
    if (evidence.tasks[i].op != nullptr) runs[key_of(i)].push_back(evidence.operation(i).duration());
  }
  for (auto& [key, times] : runs) times = {quantile(times, 0.49)};
  return add(
      evidence, work.candidates,
      [&](Index i) {
        const Nanos time = evidence.operation(i).duration();
        const auto usual = runs.find(key_of(i));
        return usual != runs.end() && time > kHeldUpFactor * usual->second[0] ? time : work.times[i];
      },
      std::move(fix));
}

Statement WorkBlame::describe(const Accounts& accounts, Statement statement) const {
  const Recording& recording = accounts.recording;
  Tally<std::pair<std::string, StringId>> modules;
  Tally<StringId> names;
  for (const auto& [ids, weight] : operators_) {
    const Operator& origin = recording.operators[ids.second];
    modules.add({fold_layers(recording.text(origin.module)), origin.module_type}, weight);
    names.add(recording.operators[ids.first].name, weight);
  }
  const auto [module, type] = modules.top();
  const bool mostly = modules.share(modules.top()) >= 0.5;
  return statement.share("share", share(accounts))
      .text("kernel", kernel_label(recording.text(typical().name)))
      .text("operator", recording.text(names.top()))
      .text("module", module)
      .text("module_type", module != recording.text(type) ? recording.text(type) : "")
      .flag("mostly", mostly && !module.empty());
}

bool WorkBlame::matters(const Accounts& accounts) const {
  return count_ > 0 && share(accounts) + accounts.trace().idle_share(cause_) >= limits::kNegligible;
}

}  // namespace gpuwhy::causes
