#include "analyze/causes/evidence.hpp"

#include <fmt/core.h>

#include "analyze/kernel_names.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace gpuwhy::causes {
namespace {

/// A cause of less idle time than this is not worth a replay.
constexpr double kNegligible = 0.005;

/// Puts a call that has its own stack on one scale with those that samples must catch.
constexpr double kUsualSamplePeriod = 2 * kMillisecond;

/// The one that half of the total length lies in shorter ones than.
Interval typical(std::vector<Interval> intervals) {
  std::ranges::stable_sort(intervals, {}, &Interval::length);
  Nanos left = 0;
  for (const Interval& interval : intervals) left += interval.length();
  left /= 2;
  for (const Interval& interval : intervals) {
    left -= interval.length();
    if (left <= 0) return interval;
  }
  return {};
}

/// The steady part also holds the last step, which no next one ends. That matters where there are few.
double steady_steps(const TraceSummary& trace) {
  if (!trace.steps) return 0;
  const std::vector<Nanos>& starts = trace.steps->starts;
  const double last = std::clamp(ratio(trace.steady.end - starts.back(), trace.steps->median_ns), 0.0, 1.0);
  return static_cast<double>(trace.steps->count()) + last;
}

/// Whether the host waited for the GPU before this call, with no call to show it.
bool waits_unseen(const Evidence& evidence, Index call) {
  return evidence.idle.calls[call].cause == Cause::sync && evidence.dependencies.calls[call].wait == Wait::none;
}

}  // namespace

std::string time_text(Nanos time) { return format_time(static_cast<double>(time)); }

bool Evidence::found(Cause cause) const {
  return std::ranges::any_of(
      earlier, [&](const Finding& other) { return other.cause == cause && other.saving >= limits::kFinding; });
}

std::string Evidence::advice(std::initializer_list<std::pair<std::string_view, std::string_view>> choices) const {
  const std::string_view framework = recording.fact("framework", timeline.main_process).value_or("");
  for (const auto& [name, text] : choices) {
    if (name.empty() || name == framework) return std::string(text);
  }
  return {};
}

std::string Evidence::how_often(size_t count) const {
  const double each = ratio(count, steady_steps(trace));
  if (each < 0.9) return format_count(count) + " in all";
  return format_count(static_cast<uint64_t>(std::llround(each))) + " in each step";
}

Finding Evidence::finding(Cause cause) const {
  return {.cause = cause, .device = timeline.device, .process = timeline.main_process};
}

std::string Evidence::kernel_name(Index work) const {
  constexpr size_t kLongestName = 60;
  return shorten(printable(short_kernel_name(recording.text(operation(work).name))), kLongestName);
}

Fix::Shorten Evidence::without(Cause cause) const {
  return [this, cause](Index call, Nanos pause) {
    for (const HostPiece& piece : pauses.pieces_before(call)) pause -= piece.cause == cause ? piece.time.length() : 0;
    return pause;
  };
}

std::optional<HostTime> Evidence::host_time(Cause cause) const {
  if (idle_share(cause) < kNegligible) return std::nullopt;
  HostTime result{.finding = finding(cause)};
  LineTally blamed(host.stacks());
  Tally<Host::Thread> threads;
  IntervalSet caused;
  for (const IdlePiece& piece : trace.idle) {
    if (piece.cause == cause) caused.append(when(piece));
  }
  std::vector<Interval> costly;
  Index last_call = kNoIndex;
  Nanos total = 0;
  for (const HostPiece& piece : pauses.pieces()) {
    const Interval steady{std::max(piece.time.start, trace.steady.start), std::min(piece.time.end, trace.steady.end)};
    const Nanos idle_ns = piece.cause == cause && steady.length() > 0 ? caused.overlap(steady) : 0;
    if (idle_ns <= 0) continue;
    blamed.add(piece.stack, idle_ns);
    result.states.add(piece.state, idle_ns);
    threads.add(thread_of(timeline.calls[piece.call]), idle_ns);
    if (piece.gil_holder != 0) result.gil_holders.add(piece.gil_holder, idle_ns);
    const Interval pause = timeline.pause_before(piece.call);
    if (std::exchange(last_call, piece.call) != piece.call)
      costly.push_back(timeline.traced.overlap(pause) == pause.length() ? pause : piece.time);
    total += idle_ns;
  }

  result.finding.where = blamed.top();
  result.finding.saving = replay.saving({.pause = without(cause)});
  if (costly.empty()) return result;
  result.thread = threads.top();
  result.finding.process = result.thread.first;
  result.finding.example = typical(costly);

  const size_t steps = trace.steps ? trace.steps->count() : 0;
  const auto each = static_cast<Nanos>(ratio(total, steady_steps(trace)));
  if (steps > 0 && costly.size() * 2 > steps && each < trace.steps->median_ns) {
    result.habit = fmt::format("{} of each {} step", time_text(each), time_text(trace.steps->median_ns));
  } else {
    const Nanos length = result.finding.example->length();
    const auto alike = static_cast<size_t>(
        std::ranges::count_if(costly, [&](Interval pause) { return pause.length() * 4 >= length; }));
    result.habit = alike == 1 ? time_text(total) + ", once"
                              : fmt::format("about {}, {} times", time_text(total / static_cast<Nanos>(alike)),
                                            format_count(alike));
  }
  return result;
}

FrameId Evidence::line_of_calls(const std::function<double(Index)>& weight) const {
  LineTally blamed(host.stacks());
  for (Index call = 0; call < timeline.calls.size(); ++call) {
    const double share = weight(call);
    if (share <= 0) continue;
    const HostCall& at = timeline.calls[call];
    if (const StackId site = host.site_of(*at.call); site != StackId::none && !waits_unseen(*this, call)) {
      blamed.add(site, share / kUsualSamplePeriod);
      continue;
    }
    // An unseen wait lies before its call.
    const Interval inside = waits_unseen(*this, call) ? timeline.pause_before(call) : when(*at.call);
    // A long call is caught more often, which must not make it more guilty.
    for (const Activity& activity : host.during(thread_of(at), inside)) {
      if (activity.time >= at->start || activity.state != ThreadState::running)
        blamed.add(activity.stack, ratio(share, inside.length()));
    }
  }
  return blamed.top();
}

std::optional<CallTime> Evidence::call_time(Cause cause, const std::function<bool(Index)>& site) const {
  const auto weight = [&](Index call) {
    return idle.calls[call].cause == cause ? static_cast<double>(idle.calls[call].idle) : 0;
  };
  const auto at_site = [&](Index call) { return !site || site(call) ? weight(call) : 0; };
  CallTime result{.finding = finding(cause)};
  Tally<StringId> names;
  Tally<ProcessId> processes;
  std::vector<Interval> instances;
  for (Index call = 0; call < timeline.calls.size(); ++call) {
    if (weight(call) <= 0) continue;
    const HostCall& at = timeline.calls[call];
    ++result.count;
    names.add(waits_unseen(*this, call) ? StringId::none : at->name, at_site(call));
    processes.add(at->process, weight(call));
    instances.push_back({at->start, at->end + idle.calls[call].idle});
  }
  if (result.count == 0) return std::nullopt;
  result.name = recording.text(names.top());
  result.finding.process = processes.top();
  result.finding.example = typical(std::move(instances));
  result.finding.where = line_of_calls(at_site);
  if (result.finding.where == FrameId::none && site) result.finding.where = line_of_calls(weight);
  return result;
}

std::optional<Evidence::Waste> Evidence::waste(Cause cause, const std::function<std::optional<Nanos>(Index)>& shorter,
                                               Fix fix) const {
  constexpr Nanos kBlameless = -1;
  std::vector<Nanos> durations(timeline.work.size(), kBlameless);
  Tally<uint32_t> kinds;
  std::vector<Interval> times;
  for (Index i = 0; i < timeline.work.size(); ++i) {
    durations[i] = is_steady(i) ? shorter(i).value_or(kBlameless) : kBlameless;
    if (durations[i] == kBlameless) continue;
    kinds.add(timeline.work[i].signature, operation(i).duration());
    times.push_back(when(operation(i)));
  }
  Waste result{.finding = finding(cause), .count = times.size()};
  result.share = ratio(IntervalSet(std::move(times)).length(), trace.steady_ns);
  if (result.count == 0 || result.share + idle_share(cause) < kNegligible) return std::nullopt;

  const uint32_t worst = kinds.top();
  std::vector<Index> alike;
  for (Index i = 0; i < timeline.work.size(); ++i) {
    if (durations[i] != kBlameless && timeline.work[i].signature == worst) alike.push_back(i);
  }
  std::ranges::stable_sort(alike, {}, [&](Index i) { return operation(i).duration(); });
  result.typical = alike[alike.size() / 2];
  result.finding.process = operation(result.typical).process;
  result.finding.example = when(operation(result.typical));
  result.finding.where = lines.gpu_time([&](Index i) { return durations[i] != kBlameless; }).top();
  fix.duration = [&](Index i, Nanos duration) { return durations[i] != kBlameless ? durations[i] : duration; };
  result.finding.saving = replay.saving(fix);
  return result;
}

}  // namespace gpuwhy::causes
