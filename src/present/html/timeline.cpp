// Lays a recording out in groups of rows: each GPU with the processes that feed it, then the readings.
#include <fmt/core.h>

#include <set>

#include "analyze/thresholds.hpp"
#include "base/units.hpp"
#include "model/names.hpp"
#include "present/html/items.hpp"
#include "present/wording.hpp"

namespace gpuwhy::html {
namespace {

/// Ranges that are started and ended by hand can overlap by the thousand.
constexpr size_t kMostLanes = 64;

/// Less busy streams and threads than these, and the GPUs after these, start folded away.
constexpr size_t kOpenStreams = 8;
constexpr size_t kOpenThreads = 4;
constexpr size_t kOpenGpus = 2;
constexpr size_t kOpenHelpers = 2;

/// A thread that launches less of its process's work, such as a compiler's that times a few kernels, does not feed it.
constexpr double kLeastLaunchShare = 0.02;

struct ThreadEvents {
  Lane ranges;
  Lane calls;
  bool has_stacks = false;
};

class Layout {
 public:
  Layout(const Source& source, View& view)
      : source_(source), recording_(source.recording), view_(view), items_(source, view.items) {}

  void run();

 private:
  void sort_events();
  std::vector<Lane> in_lanes(Lane spans);
  Index add_untraced(const IntervalSet& traced);
  Lane gaps(const TraceSummary& trace);
  Lane steps(const TraceSummary& trace);
  Lane stacks(Host::Thread thread);
  void add_gpu(const DeviceReport& report);
  void add_thread(Host::Thread thread, Index untraced, Group& group);
  void add_process(ProcessId process, bool open, Group& others);
  void add_readings(const DeviceReport& report, bool open);
  void add_group(Group group);

  const Source& source_;
  const Recording& recording_;
  View& view_;
  Items items_;
  std::map<DeviceId, std::map<StreamId, Lane>> streams_;
  std::map<DeviceId, std::set<ProcessId>> feeders_;
  std::map<ProcessId, std::map<ThreadId, ThreadEvents>> threads_;
  std::map<ProcessId, Tally<ThreadId>> launches_;
  IntervalSet loaded_;         ///< The time of which the recording has the events.
  Index unloaded_ = kNoIndex;  ///< The rest, where there is any.
  uint64_t too_deep_ = 0;
};

void Layout::sort_events() {
  for (const Operation& operation : recording_.operations) {
    const Index call = source_.calls.launch_of(operation);
    streams_[operation.device][operation.stream].push_back(
        {operation.start, operation.end, items_.of(operation), call});
    if (call != kNoIndex) launches_[operation.process].add(recording_.calls[call].thread);
    feeders_[operation.device].insert(operation.process);
  }
  for (Index i = 0; i < recording_.calls.size(); ++i) {
    const Call& call = recording_.calls[i];
    threads_[call.process][call.thread].calls.push_back({call.start, call.end, items_.of(call), i});
  }
  for (const Delay& delay : recording_.delays) {
    // One of the tracer's own threads is no part of the program.
    const auto thread = threads_[delay.process].find(delay.thread);
    if (thread == threads_[delay.process].end()) continue;
    thread->second.calls.push_back({delay.start, delay.end, items_.of(delay)});
  }
  for (const Range& range : recording_.ranges)
    threads_[range.process][range.thread].ranges.push_back({range.start, range.end, items_.of(range)});
  for (const HostSample& sample : recording_.host_samples) {
    if (sample.stack != StackId::none) threads_[sample.process][sample.thread].has_stacks = true;
  }
}

/// Each span goes in the first lane that is free, so that an inner one lies below the one around it.
std::vector<Lane> Layout::in_lanes(Lane spans) {
  const auto order = [](const Span& span) { return std::pair(span.start, -span.end); };
  if (!std::ranges::is_sorted(spans, {}, order)) std::ranges::stable_sort(spans, {}, order);
  std::vector<Lane> lanes;
  for (Span span : spans) {
    span.end = std::max(span.end, span.start);
    const auto free = std::ranges::find_if(lanes, [&](const Lane& lane) { return lane.back().end <= span.start; });
    if (free != lanes.end()) {
      free->push_back(span);
    } else if (lanes.size() < kMostLanes) {
      lanes.push_back({span});
    } else {
      ++too_deep_;
    }
  }
  return lanes;
}

Index Layout::add_untraced(const IntervalSet& traced) {
  view_.untraced.push_back(IntervalSet({source_.extent}).subtract(traced.intersect(loaded_)));
  return static_cast<Index>(view_.untraced.size() - 1);
}

/// Pieces of one cause that touch become one span, with the stack that took most of it.
Lane Layout::gaps(const TraceSummary& trace) {
  Lane lane;
  const auto add_outside = [&](Interval time, Cause paint, const char* label) {
    for (const Interval part : trace.traced.intersect(IntervalSet({time})))
      lane.push_back({part.start, part.end, items_.add({name_of(paint), label})});
  };
  if (trace.busy.empty()) {
    add_outside(source_.extent, Cause::unknown, "no operation that takes time");
    return lane;
  }
  const Nanos first = trace.busy.begin()->start;
  add_outside({source_.extent.start, trace.idle.empty() ? first : std::min(first, trace.idle.front().start)},
              Cause::startup, "before the first operation");
  for (auto piece = trace.idle.begin(); piece != trace.idle.end();) {
    const Cause cause = piece->cause;
    Interval time{piece->start, piece->start};
    Tally<StackId> sampled;
    for (; piece != trace.idle.end() && piece->start == time.end && piece->cause == cause; ++piece) {
      time.end = piece->end;
      if (piece->stack != StackId::none) sampled.add(piece->stack, piece->end - piece->start);
    }
    lane.push_back({time.start, time.end, items_.idle(cause, sampled.top())});
  }
  const Nanos last = trace.busy.intervals().back().end;
  add_outside({trace.idle.empty() ? last : std::max(last, trace.idle.back().end), source_.extent.end}, Cause::shutdown,
              "after the last operation");
  return lane;
}

Lane Layout::steps(const TraceSummary& trace) {
  const Index usual = items_.add({"step", "step", "", "Median\t" + time_of(trace.steps->median_ns) + "\n"});
  const Index slow = items_.add({"slow-step", "slow step", "", view_.items[usual].details});
  const std::vector<Nanos>& starts = trace.steps->starts;
  Lane lane;
  for (size_t i = 1; i < starts.size(); ++i) {
    const Interval step{starts[i - 1], starts[i]};
    if (trace.traced.overlap(step) < step.length()) continue;
    const bool is_slow = ratio(step.length(), trace.steps->median_ns) > limits::kSlowStepFactor &&
                         step.length() > trace.steps->median_ns + limits::kSlowStepExcess;
    lane.push_back({step.start, step.end, is_slow ? slow : usual});
  }
  return lane;
}

Lane Layout::stacks(Host::Thread thread) {
  Lane lane;
  for (const auto& [time, activity] : sampled_time(source_.host, thread)) {
    if (activity->stack == StackId::none && activity->state == ThreadState::unknown) continue;
    const Index item = items_.of(*activity);
    if (!lane.empty() && lane.back().item == item && lane.back().end == time.start) {
      lane.back().end = time.end;
    } else {
      lane.push_back({time.start, time.end, item});
    }
  }
  return lane;
}

void Layout::add_group(Group group) {
  if (!group.rows.empty()) view_.groups.push_back(std::move(group));
}

void Layout::add_gpu(const DeviceReport& report) {
  // A part that lies between two windows has no trace, and is hatched throughout.
  if (report.trace ? !streams_.contains(report.device) : recording_.traced.empty()) return;
  const TraceSummary nothing;
  const TraceSummary& trace = report.trace ? *report.trace : nothing;
  const Index untraced = add_untraced(trace.traced);
  Group group{gpu_title(recording_, report.device), recording_.text(recording_.devices[report.device].name)};
  const auto row = [&](std::string_view kind, std::string label, std::vector<Lane> lanes) {
    return Row{kind, std::move(label), "", report.device, {}, 0, std::move(lanes), untraced};
  };
  group.rows.push_back(row("gaps", "Busy, or why not", in_lanes(gaps(trace))));
  Lane stalls;
  for (const Gap& stall : trace.stalls.longest) {
    const Item item{.paint = "alarm", .label = gap_place(recording_, stall), .stack = stall.stack};
    stalls.push_back({stall.time.start, stall.time.end, items_.add(item)});
  }
  if (!stalls.empty())
    group.rows.push_back({"alarms", "Stalls", "from samples", report.device, {}, 0, in_lanes(stalls)});
  if (trace.steps) group.rows.push_back(row("steps", "Steps", in_lanes(steps(trace))));

  // Libraries make streams that only work during start-up.
  const Interval steady = trace.steady_ns > 0 ? trace.steady : source_.extent;
  Tally<StreamId> work;
  for (const auto& [stream, spans] : streams_[report.device]) {
    for (const Span& span : spans) work.add(stream, steady.overlap({span.start, span.end + 1}));
  }
  std::vector<std::pair<StreamId, double>> ranked = work.ranked();
  const auto working =
      static_cast<size_t>(std::ranges::count_if(work, [](const auto& entry) { return entry.second > 0; }));
  const size_t shown = working > kOpenStreams + 1 ? kOpenStreams : working > 0 ? working : ranked.size();
  const auto number = [&](const auto& entry) {
    return std::pair(recording_.streams[entry.first].process, recording_.streams[entry.first].number);
  };
  std::ranges::sort(ranked.begin(), ranked.begin() + static_cast<ptrdiff_t>(shown), {}, number);
  Group rest{group.title, format_count(ranked.size() - shown, "more stream", "more streams"), false};
  size_t placed = 0;
  for (const auto& [id, time] : ranked) {
    const Stream& stream = recording_.streams[id];
    Row added = row("operations", recording_.streams.has(id) ? fmt::format("Stream {}", stream.number) : "No stream",
                    in_lanes(std::move(streams_[report.device][id])));
    added.process = stream.process;
    added.note = feeders_[report.device].size() > 1 ? fmt::format("pid {}", recording_.processes[stream.process].pid)
                 : stream.kind == StreamKind::legacy_default ? "default"
                                                             : "";
    (placed++ < shown ? group : rest).rows.push_back(std::move(added));
  }
  add_group(std::move(group));
  add_group(std::move(rest));
}

void Layout::add_thread(Host::Thread thread, Index untraced, Group& group) {
  const auto [process, id] = thread;
  ThreadEvents& events = threads_[process][id];
  const bool main = id != 0 && static_cast<int32_t>(id) == recording_.processes[process].pid;
  const auto add = [&](std::string_view kind, const char* label, Lane spans, Index holes) {
    if (spans.empty()) return;
    group.rows.push_back({kind,
                          label,
                          main ? "main thread" : fmt::format("thread {}", thread.second),
                          {},
                          thread.first,
                          thread.second,
                          in_lanes(std::move(spans)),
                          holes});
  };
  add("ranges", "Ranges", std::move(events.ranges), unloaded_);
  add("calls", "Calls", std::move(events.calls), untraced);
  if (events.has_stacks) add("stacks", "Stacks", stacks(thread), unloaded_);
}

/// A process that never calls CUDA, such as a loader's worker, goes in `others`.
void Layout::add_process(ProcessId process, bool open, Group& others) {
  const auto found = threads_.find(process);
  if (found == threads_.end()) return;
  const Process& about = recording_.processes[process];
  std::vector<Interval> traced;
  for (const Traced& window : recording_.traced.rows()) {
    if (window.process == process) traced.push_back(when(window));
  }
  // Some calls, such as allocations, are traced between the windows too: the page draws them over the hatching.
  const Index untraced = traced.empty() ? kNoIndex : add_untraced(IntervalSet(std::move(traced)));

  // The main thread first, since it gives the others their work; then those that feed the GPU most.
  const Tally<ThreadId>& launches = launches_[process];
  Tally<ThreadId> weights;
  for (const auto& [id, events] : found->second) {
    const double share = launches.share(id);
    const double weight = launches.empty()             ? static_cast<double>(events.calls.size() + events.ranges.size())
                          : share >= kLeastLaunchShare ? share
                                                       : 0;
    weights.add(id, static_cast<int32_t>(id) == about.pid ? INFINITY : weight);
  }
  const auto& reported = source_.diagnosis.processes;
  const bool uses_gpu = std::ranges::find(reported, process, &ProcessReport::process) != reported.end();
  Group group{process_title(recording_, process), recording_.text(about.command), open};
  size_t shown = 0;
  for (const auto& [id, weight] : weights.ranked()) {
    const size_t before = others.rows.size();
    add_thread({process, id}, untraced, uses_gpu && weight > 0 && shown++ < kOpenThreads ? group : others);
    for (size_t i = before; i < others.rows.size(); ++i) {
      if (static_cast<int32_t>(id) == about.pid) others.rows[i].note = fmt::format("pid {}", about.pid);
    }
  }
  if (uses_gpu) std::ranges::move(process_charts(source_, process), std::back_inserter(group.rows));
  add_group(std::move(group));
  threads_.erase(found);
}

void Layout::add_readings(const DeviceReport& report, bool open) {
  Group group{gpu_title(recording_, report.device) + " readings",
              recording_.text(recording_.devices[report.device].name), open, device_charts(source_, report.device)};
  if (report.samples.throttled) {
    Row row{"alarms", "Throttling", report.samples.throttled->empty() ? "none" : "", report.device};
    for (const auto& [reason, times] : *report.samples.throttled) {
      const Index item = items_.add({"alarm", std::string(clock_reason_words(reason)), reason});
      Lane& lane = row.lanes.emplace_back();
      for (const Interval time : times) lane.push_back({time.start, time.end, item});
    }
    const auto link = std::ranges::find(group.rows, "rate", &Row::unit);
    group.rows.insert(link, std::move(row));
  }
  Lane faults;
  for (const DeviceEvent& event : recording_.device_events) {
    if (event.device == report.device)
      faults.push_back({event.time, event.time, items_.add({"alarm", event_label(event)})});
  }
  if (!faults.empty())
    group.rows.insert(group.rows.begin(), {"alarms", "Faults", "", report.device, {}, 0, in_lanes(std::move(faults))});
  add_group(std::move(group));
}

void Layout::run() {
  std::vector<Interval> loaded;
  for (const DeviceReport& report : source_.diagnosis.devices) {
    if (report.trace) std::ranges::copy(report.trace->traced, std::back_inserter(loaded));
  }
  loaded_ = IntervalSet(source_.excerpts ? std::move(loaded) : std::vector{source_.extent});
  if (source_.excerpts) unloaded_ = add_untraced(loaded_);
  sort_events();
  const std::vector<const DeviceReport*> used = devices_in_use(source_.diagnosis);
  const bool few_processes = used.size() <= kOpenGpus || source_.diagnosis.processes.size() <= kOpenGpus;
  Group others{"Other threads and processes", "", false};
  for (const DeviceReport* report : used) {
    add_gpu(*report);
    for (const ProcessId process : feeders_[report->device]) add_process(process, few_processes, others);
  }
  const bool few_helpers = feeders_.empty() || threads_.size() <= kOpenHelpers;
  while (!threads_.empty()) add_process(threads_.begin()->first, few_helpers, others);
  others.note = format_count(others.rows.size(), "row", "rows");
  add_group(std::move(others));

  for (size_t i = 0; i < used.size(); ++i) add_readings(*used[i], i < kOpenGpus);
  for (const DeviceReport& report : source_.diagnosis.devices) {
    if (std::ranges::find(used, &report) == used.end()) add_readings(report, false);
  }
  if (too_deep_ > 0) {
    view_.remarks.push_back(fmt::format("The timeline leaves out {} that overlap more than {} others.",
                                        format_count(too_deep_, "event", "events"), kMostLanes - 1));
  }
}

}  // namespace

void add_timeline(const Source& source, View& view) { Layout(source, view).run(); }

}  // namespace gpuwhy::html
