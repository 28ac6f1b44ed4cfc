#include "analyze/structure/host.hpp"

#include "analyze/thresholds.hpp"

namespace gpuwhy {
namespace {

/// Samples of two threads in one tick lie this close; those of a background thread or process, this far apart.
constexpr Nanos kSameTick = 700 * kMicrosecond;
constexpr Nanos kBackgroundReach = 50 * kMillisecond;

/// A write is counted when it returns, which can be this long after the kernel began on it.
constexpr Nanos kIoReach = 100 * kMillisecond;

template <class Rows, class Time>
auto between(const Rows& rows, Interval time, Time time_of) {
  const auto first = std::ranges::lower_bound(rows, time.start, {}, time_of);
  return std::span(first, std::ranges::lower_bound(first, rows.end(), time.end, {}, time_of));
}

bool has_stack(const HostSample* sample) { return sample->stack != StackId::none; }

Cause cause_of_state(ThreadState state, bool uploads) {
  switch (state) {
    case ThreadState::unknown: return Cause::unknown;
    case ThreadState::running:
    case ThreadState::collecting_garbage: return Cause::host_compute;
    case ThreadState::requests: return Cause::no_work;
    case ThreadState::file_read: return uploads ? Cause::input : Cause::host_wait;
    default: return Cause::host_wait;
  }
}

bool is_waiting(ThreadState state) {
  return state == ThreadState::lock || state == ThreadState::pipe || state == ThreadState::sleeping ||
         state == ThreadState::other_wait;
}

}  // namespace

Host::Host(const Recording& recording, std::shared_ptr<const StackReader> stacks)
    : recording_(recording), stacks_(stacks ? std::move(stacks) : std::make_shared<StackReader>(recording)) {
  for (const HostSample& sample : recording.host_samples) samples_[{sample.process, sample.thread}].push_back(&sample);
  for (const Usage& usage : recording.usage) usage_[{usage.process, usage.thread}].push_back(&usage);
  for (const Fact& fact : recording.facts) {
    if (recording.text(fact.key) == name_of(FactKey::python)) python_.insert(fact.process);
  }
}

const std::vector<Nanos>& Host::call_starts(Thread thread) const {
  if (!calls_) {
    calls_.emplace();
    for (const Call& call : recording_.calls) (*calls_)[{call.process, call.thread}].push_back(call.start);
  }
  return (*calls_)[thread];
}

/// Uploads count only once kernels run, since a model's weights are uploaded too. With no trace, they are assumed.
bool Host::uploads_in_loop(ProcessId process) const {
  if (recording_.operations.empty() && recording_.processes[process].opened_gpu && recording_.traced.empty())
    return true;
  size_t uploads = 0;
  bool computed = false;
  for (const Operation& operation : recording_.operations) {
    if (operation.process != process) continue;
    if (operation.direction == Direction::to_device && std::exchange(computed, false) &&
        ++uploads == limits::kRecurring)
      return true;
    computed |= computes(operation);
  }
  return false;
}

std::span<const Activity> Host::during(Thread thread, Interval time) const {
  if (cursor_.activities == nullptr || cursor_.thread != thread) {
    auto found = explained_.find(thread);
    if (found == explained_.end()) found = explained_.emplace(thread, explain(thread)).first;
    cursor_ = {thread, &found->second};
  }
  const std::span all(*cursor_.activities);
  size_t& first = cursor_.first;
  if ((first > 0 && all[first - 1].time >= time.start) || (first < all.size() && all[first].time < time.start))
    first = static_cast<size_t>(std::ranges::lower_bound(all, time.start, {}, &Activity::time) - all.begin());
  if (first == all.size() || all[first].time >= time.end) return {};
  return between(all.subspan(first), time, &Activity::time);
}

void Host::blame(const Call& call, double weight, LineTally& lines, Nanos reach) const {
  if (const StackId site = site_of(call); site != StackId::none) return lines.add(*stacks_, site, weight);
  // A long call is caught more often, which must not give it more weight.
  const Interval time{call.start, call.end + reach};
  for (const Activity& activity : during({call.process, call.thread}, time))
    lines.add(*stacks_, activity.stack, ratio(weight * kUsualSamplePeriod, time.length()));
}

std::pair<Cause, StackId> Host::mostly(Thread thread, Interval time) const {
  Tally<Cause> causes;
  std::map<Cause, Tally<StackId>> stacks;
  for (const Activity& activity : during(thread, time)) {
    causes.add(activity.cause, activity.stands_for.length());
    stacks[activity.cause].add(activity.stack, activity.stands_for.length());
  }
  return {causes.top(), stacks[causes.top()].top()};
}

Used Host::used(Thread thread, Interval time) const {
  Used sum;
  const auto rows = usage_.find(thread);
  if (rows == usage_.end()) return sum;
  auto row = std::ranges::upper_bound(rows->second, time.start, {}, &Usage::end);
  for (; row != rows->second.end() && (*row)->start < time.end; ++row) {
    const Usage& usage = **row;
    const Nanos overlap = time.overlap(when(usage));
    const double share = ratio(overlap, when(usage).length());
    sum.measured += static_cast<double>(overlap);
    sum.cpu += share * usage.cpu_us.value_or(0) * kMicrosecond;
    sum.system += share * usage.system_us.value_or(0) * kMicrosecond;
    sum.queued += share * usage.queued_us.value_or(0) * kMicrosecond;
    sum.read += share * usage.read_bytes.value_or(0);
    sum.written += share * usage.written_bytes.value_or(0);
  }
  return sum;
}

bool descends(const Recording& recording, ProcessId process, ProcessId ancestor) {
  while (process > ancestor && recording.processes[process].parent < process)
    process = recording.processes[process].parent;
  return process == ancestor;
}

std::vector<const HostSample*> Host::others_during(Thread thread, Interval time) const {
  std::vector<const HostSample*> others;
  for (const HostSample& sample : between(recording_.host_samples, time, &HostSample::time)) {
    if (Thread(sample.process, sample.thread) == thread || stacks_->is_housekeeping(sample.stack)) continue;
    if (descends(recording_, sample.process, thread.first)) others.push_back(&sample);
  }
  return others;
}

Host::Thread Host::owner_of(Thread thread) const {
  const auto runs_python = [&](const std::vector<const HostSample*>& samples) {
    const auto framed = std::ranges::count_if(samples, [&](const HostSample* sample) {
      return has_stack(sample) &&
             recording_.frames[recording_.stacks[sample->stack].frame].language == Language::python;
    });
    return ratio(framed, samples.size()) > 0.5;
  };
  if (const auto own = samples_.find(thread); own != samples_.end() && runs_python(own->second)) return thread;

  Thread owner = thread;
  std::pair<size_t, size_t> best;
  for (auto other = samples_.lower_bound({thread.first, 0});
       other != samples_.end() && other->first.first == thread.first; ++other) {
    const std::pair rank(call_starts(other->first).size(), other->second.size());
    if (rank > best && runs_python(other->second)) {
      best = rank;
      owner = other->first;
    }
  }
  return owner;
}

std::vector<Host::Thread> Host::threads() const {
  std::vector<Thread> all;
  for (const auto& [thread, samples] : samples_) {
    if (owner_of(thread) == thread) all.push_back(thread);
  }
  return all;
}

std::vector<Activity> Host::explain(Thread thread) const {
  const Thread owner = owner_of(thread);
  const auto samples = samples_.find(owner);
  if (samples == samples_.end()) return {};
  const auto helper = owner != thread ? samples_.find(thread) : samples_.end();

  // A running native thread is sampled twice over: by the recorder, and with its stack by the tracer.
  const auto is_running = [](const HostSample* sample) { return sample->state == ThreadState::running; };
  const auto first_framed =
      std::ranges::find_if(samples->second, [&](auto* sample) { return is_running(sample) && has_stack(sample); });
  const Nanos framed_since = first_framed != samples->second.end() ? (*first_framed)->time : kForever;

  std::vector<Activity> activities;
  for (const HostSample* sample : samples->second) {
    if (is_running(sample) && !has_stack(sample) && sample->time > framed_since) continue;
    Activity activity{sample->time, {sample->time, sample->time}, sample->stack, sample->gil_holder, sample->state};
    if (helper != samples_.end()) {
      for (const HostSample* own :
           between(helper->second, {sample->time - kSameTick, sample->time + kSameTick}, &HostSample::time)) {
        if (own->state == ThreadState::lock) continue;
        activity.state = own->state;
        activity.gil_holder = own->gil_holder;
      }
    }
    if (!activities.empty()) {
      Activity& before = activities.back();
      before.stands_for.end += std::min(activity.time - before.time, limits::kLongestHostSample) / 2;
      activity.stands_for.start = std::max(before.stands_for.end, activity.time - (limits::kLongestHostSample / 2));
    }
    activities.push_back(activity);
  }
  find_kernel_io(owner, activities);
  classify(owner, activities);
  const bool is_rank = recording_.processes[thread.first].rank >= 0;
  for (Activity& activity : activities) {
    const bool runs = activity.state == ThreadState::running || activity.state == ThreadState::collecting_garbage ||
                      activity.state == ThreadState::gil;
    activity.awaits_ranks = stacks_->awaits_ranks(activity.stack, !runs);
    if (activity.awaits_ranks && is_rank) activity.cause = Cause::comm;
  }
  return activities;
}

// A thread that copies to or from the page cache runs, and is in no system call that /proc will show. What gives it
// away is kernel time together with bytes moved. Both are counted coarsely, so each stack is judged over all its
// samples.
void Host::find_kernel_io(Thread thread, std::vector<Activity>& activities) const {
  struct Score {
    double samples = 0, io = 0, read = 0, written = 0;
  };
  std::map<StackId, Score> scores;
  for (const Activity& activity : activities) {
    if (activity.state != ThreadState::running) continue;
    Score& score = scores[activity.stack];
    ++score.samples;
    const Used now = used(thread, {activity.time, activity.time + 1});
    if (now.system <= 0) continue;
    const Used around = used(thread, {activity.time - kIoReach, activity.time + kIoReach});
    if (ratio((around.read + around.written) * kSecond, around.system) < limits::kIoBytesPerSecond) continue;
    score.io += std::min(ratio(now.system, now.cpu), 2.0);
    score.read += around.read;
    score.written += around.written;
  }
  for (Activity& activity : activities) {
    if (activity.state != ThreadState::running) continue;
    const Score& score = scores[activity.stack];
    if (score.io > score.samples / 2)
      activity.state = score.read > score.written ? ThreadState::file_read : ThreadState::file_write;
  }
}

void Host::classify(Thread thread, std::vector<Activity>& activities) const {
  const bool loads = uploads_in_loop(thread.first);
  std::vector<std::span<Activity>> waits;
  std::vector<Nanos> lengths;
  for (size_t i = 0; i < activities.size(); ++i) {
    Activity& activity = activities[i];
    activity.cause = cause_of_state(activity.state, loads);
    const Role purpose = stacks_->purpose(activity.stack);
    if (purpose == Role::compiling) activity.cause = Cause::compile;
    if (purpose == Role::importing) activity.cause = Cause::startup;
    if (purpose == Role::reading_back && activity.state != ThreadState::gil) activity.cause = Cause::sync;
    if (purpose == Role::loading_data && activity.state != ThreadState::gil) activity.cause = Cause::input;
    if ((purpose != Role::awaiting && purpose != Role::collecting) || !is_waiting(activity.state)) continue;
    // What a thread does between two waits can be too short for a sample.
    const bool goes_on = !waits.empty() && &waits.back().back() + 1 == &activity &&
                         !calls_cuda(thread, {waits.back().back().time, activity.time});
    if (!goes_on) waits.emplace_back(&activity, 0);
    waits.back() = {waits.back().data(), waits.back().size() + 1};
  }

  lengths.reserve(waits.size());
  for (const auto& wait : waits) lengths.push_back(wait.back().time - wait.front().time + kMillisecond);
  const bool regular = lengths.size() >= limits::kRecurring && quantile(lengths, 0.9) <= 3 * quantile(lengths, 0.1);
  for (const auto& wait : waits) {
    const Cause cause = awaited(thread, {wait.front().time, wait.back().time}, regular);
    for (Activity& activity : wait) {
      // A thread that waits for a task of its own is not out of work.
      const bool own_task = stacks_->purpose(activity.stack) == Role::collecting;
      activity.cause = (cause == Cause::input ? !loads : own_task) ? Cause::host_wait : cause;
    }
  }
}

bool Host::calls_cuda(Thread thread, Interval time) const {
  return !between(call_starts(thread), time, std::identity()).empty();
}

// A wait on a queue looks the same in a training loop and in a server. What differs is the other end: a producer that
// is hard at work, or a listener. With neither in sight, batches come like clockwork and requests do not.
Cause Host::awaited(Thread thread, Interval wait, bool regular) const {
  std::map<Thread, std::pair<size_t, size_t>> working;
  bool listening = false;
  for (const HostSample* sample : others_during(thread, {wait.start - kBackgroundReach, wait.end + kBackgroundReach})) {
    listening |= sample->state == ThreadState::requests && sample->process == thread.first;
    auto& [at_work, all] = working[{sample->process, sample->thread}];
    ++all;
    at_work += sample->state == ThreadState::running || sample->state == ThreadState::file_read ||
                       (sample->state == ThreadState::network && sample->process == thread.first)
                   ? 1
                   : 0;
  }
  const auto produces = [&](const auto& entry) {
    const bool counts = !listening || entry.first.first == thread.first;
    return counts && entry.second.second >= limits::kRecurring && entry.second.first * 2 > entry.second.second;
  };
  if (std::ranges::any_of(working, produces)) return Cause::input;
  return regular && !listening ? Cause::input : Cause::no_work;
}

}  // namespace gpuwhy
