#include "analyze/samples.hpp"

#include <fmt/core.h>

#include <array>

#include "analyze/nvlink.hpp"
#include "analyze/statistics.hpp"
#include "analyze/thresholds.hpp"
#include "base/units.hpp"
#include "model/names.hpp"
#include "model/plausible.hpp"
#include "model/sample_gaps.hpp"

namespace gpuwhy {
namespace {

using Samples = std::vector<const Sample*>;

Statistic statistic(const Samples& samples, Reading Sample::* column) {
  double sum = 0;
  Statistic result;
  for (const Sample* sample : samples) {
    const Reading value = sample->*column;
    if (!value) continue;
    sum += *value;
    ++result.count;
    result.max = std::max(*value, result.max.value_or(*value));
  }
  if (result.count > 0) result.mean = ratio(sum, result.count);
  return result;
}

/// The time from each sample to the next. It is empty for the last, and where sampling stopped.
std::vector<Interval> steps_after(const Samples& samples) {
  std::vector<Nanos> times;
  times.reserve(samples.size());
  for (const Sample* sample : samples) times.push_back(sample->time);
  const IntervalSet gaps = sample_gaps(times);
  std::vector<Interval> steps;
  steps.reserve(times.size());
  for (size_t i = 0; i < times.size(); ++i)
    steps.push_back({times[i], i + 1 == times.size() || gaps.contains(times[i]) ? times[i] : times[i + 1]});
  return steps;
}

/// From the driver's counter. It restarts when the driver is reloaded, and one wrong reading makes it jump and come
/// back, so a reading counts from the latest of the two before it that it can follow.
Reading counted_energy(const Samples& samples) {
  Reading total;
  std::array<const Sample*, 2> before{};
  for (const Sample* sample : samples) {
    if (!sample->energy_j) continue;
    if (before[0] != nullptr) total = total.value_or(0);
    const auto precedes = [&](const Sample* earlier) {
      return earlier != nullptr &&
             is_possible_energy(*sample->energy_j - *earlier->energy_j, sample->time - earlier->time);
    };
    if (const auto* const from = std::ranges::find_if(before, precedes); from != before.end())
      total = *total + (*sample->energy_j - *(*from)->energy_j);
    before = {sample, before[0]};
  }
  return total;
}

/// By the trapezoidal rule. A reading that is unknown counts as the mean.
Reading integrated_power(const Samples& samples, const std::vector<Interval>& steps, Reading mean_w) {
  double joules = 0;
  for (size_t i = 0; i + 1 < samples.size(); ++i) {
    const double watts = (samples[i]->power_w.value_or(*mean_w) + samples[i + 1]->power_w.value_or(*mean_w)) / 2;
    joules += watts * ratio(steps[i].length(), kSecond);
  }
  return joules;
}

/// Adds the time that a counter shows and the samples missed. Where in its period that lay is unknown.
void add_counted(const Samples& samples, Reading Sample::* counter, IntervalSet& periods) {
  std::vector<Interval> all = periods.intervals();
  const Sample* before = nullptr;
  for (const Sample* sample : samples) {
    if (!(sample->*counter)) continue;
    if (before != nullptr && periods.overlap({before->time, sample->time}) == 0) {
      const double counted = (*(sample->*counter) - *(before->*counter)) * kMicrosecond;
      const auto length =
          static_cast<Nanos>(std::clamp(counted, 0.0, static_cast<double>(sample->time - before->time)));
      all.push_back({sample->time - length, sample->time});
    }
    before = sample;
  }
  periods = IntervalSet(std::move(all));
}

/// A reason is taken to hold from the sample that shows it until the next.
std::optional<std::map<std::string, IntervalSet>> throttled(const Samples& samples, const std::vector<Interval>& steps,
                                                            const IntervalSet& selected) {
  std::optional<std::map<std::string, IntervalSet>> periods;
  for (size_t i = 0; i < samples.size(); ++i) {
    const Reading mask = samples[i]->clock_reasons;
    if (!mask || *mask < 0) continue;
    if (!periods) periods.emplace();
    if (steps[i].length() == 0) continue;
    for (const std::string& reason : clock_reason_names(static_cast<uint64_t>(*mask) & ~kHarmlessClockReasons)) {
      (*periods)[reason].append(steps[i]);
    }
  }
  if (periods) {
    add_counted(samples, &Sample::sw_thermal_us, (*periods)["sw-thermal"]);
    add_counted(samples, &Sample::hw_thermal_us, (*periods)["hw-thermal"]);
    add_counted(samples, &Sample::hw_power_brake_us, (*periods)["hw-power-brake"]);
    std::erase_if(*periods, [](const auto& reason) { return reason.second.empty(); });
  }
  if (periods && selected.intervals().size() > 1) {  // The samples between the parts are gone.
    for (auto& [reason, time] : *periods) time = time.intersect(selected);
  }
  return periods;
}

std::set<ProcessId> processes_on(const Recording& recording, DeviceId device) {
  std::set<ProcessId> users;
  if (recording.processes.empty()) return users;
  std::set<ProcessId> placed;
  for (const Stream& stream : recording.streams.rows()) {
    if (stream.device != DeviceId::none) placed.insert(stream.process);
    if (stream.device == device) users.insert(stream.process);
  }
  for (const ProcessSample& sample : recording.process_samples) placed.insert(sample.process);
  // With no trace, a process that opened a GPU may be on any.
  for (const ProcessId id : recording.processes.ids()) {
    if (recording.processes[id].opened_gpu && !recording.processes[id].tracer_worked && !placed.contains(id))
      users.insert(id);
  }
  return users;
}

}  // namespace

SampleSummary summarize_samples(const Recording& recording, const SampleIndex& index, DeviceId device, Interval time) {
  Samples samples;
  for (const Sample* sample : index.samples[device]) {
    if (time.contains(sample->time)) samples.push_back(sample);
  }
  SampleSummary summary{.count = samples.size()};
  if (samples.empty()) return summary;
  const std::vector<Interval> steps = steps_after(samples);
  for (const Interval step : steps) summary.sampled_ns += step.length();
  for (const Metric& metric : gpu_metrics())
    summary.*SampleSummary::member_for(metric) = statistic(samples, metric.column);
  NvLinkMeter nvlinks;
  nvlinks.add(recording, device, time);
  const double seconds = ratio(summary.sampled_ns, kSecond);  // Another tool's log has only rates.
  summary.nvlink_tx_bytes = nvlinks.tx_bytes().value_or(*summary.nvlink_tx_bytes_per_s.mean * seconds);
  summary.nvlink_rx_bytes = nvlinks.rx_bytes().value_or(*summary.nvlink_rx_bytes_per_s.mean * seconds);
  // A log with no times has no length, and so no energy.
  if (recording.fact("times") == "assumed") summary.sampled_ns = 0;
  summary.energy_used_j = counted_energy(samples);
  if (!summary.energy_used_j && summary.sampled_ns > 0)
    summary.energy_used_j = integrated_power(samples, steps, summary.power_w.mean);
  if (recording.fact("times") != "assumed")
    summary.throttled = throttled(samples, steps, IntervalSet(recording.selection));
  for (const Sample* sample : samples) {
    if (*sample->clock_reasons >= 0 && sample->sm_clock_mhz && !(*sample->utilization_pct < limits::kLoadedPct))
      ++summary.loaded_clocks[{static_cast<uint64_t>(*sample->clock_reasons), *sample->sm_clock_mhz}];
  }
  return summary;
}

std::vector<std::string> fault_sentences(const Recording& recording, DeviceId device) {
  std::map<std::string, std::vector<Nanos>> times;
  for (const DeviceEvent& event : recording.device_events) {
    if (event.device == device) times[event_label(event)].push_back(event.time);
  }
  std::vector<std::string> sentences;
  sentences.reserve(times.size());
  for (const auto& [label, all] : times) {
    sentences.push_back(fmt::format("{}: {}, {}at {:.1f} s.", device_label(recording.devices[device]), label,
                                    all.size() > 1 ? format_count(all.size()) + " times, first " : "",
                                    ratio(all.front() - recording.origin(), kSecond)));
  }
  return sentences;
}

Tenants find_tenants(const Recording& recording, const SampleIndex& index, DeviceId device, Interval time) {
  struct Listed {
    Nanos first = 0;
    ProcessId process{};
    bool in_time = false;
    bool computed = false;
  };
  std::map<uint32_t, Listed> listed;
  for (const ProcessSample* row : index.process_samples[device]) {
    const ProcessSample& sample = *row;
    Listed& entry = listed.try_emplace(sample.driver_pid, Listed{sample.time}).first->second;
    if (sample.process != ProcessId::none) entry.process = sample.process;
    entry.in_time |= time.contains(sample.time);
    entry.computed |= time.contains(sample.time) && sample.utilization_pct.value_or(0) > 0;
  }

  Tenants tenants;
  std::set<ProcessId> unmatched = processes_on(recording, device);
  for (const auto& [pid, entry] : listed) {
    if (entry.process == ProcessId::none) continue;
    tenants.own[pid] = entry.process;
    unmatched.erase(entry.process);
  }
  // One process that the driver does not list, and one stranger that came after it began, are the same.
  // One that was watched from outside had begun already, and is not even known to have a context.
  if (unmatched.size() == 1 && !recording.fact("watch")) {
    const Nanos began = recording.processes[*unmatched.begin()].start;
    const Nanos first_sample = recording.samples.empty() ? began : recording.samples.front().time;
    const auto is_new = [&](const auto& entry) {
      const bool there_before = entry.second.first <= std::max(began, first_sample);
      return entry.second.process == ProcessId::none && (!there_before || listed.size() == 1);
    };
    if (std::ranges::count_if(listed, is_new) == 1) {
      tenants.own[std::ranges::find_if(listed, is_new)->first] = unmatched.extract(unmatched.begin()).value();
    }
  }

  size_t strangers = 0;
  size_t computing = 0;
  for (const auto& [pid, entry] : listed) {
    strangers += entry.in_time && !tenants.own.contains(pid) ? 1 : 0;
    computing += entry.computed && !tenants.own.contains(pid) ? 1 : 0;
  }
  tenants.others = strangers - std::min(strangers, unmatched.size());
  tenants.others_computed = computing > unmatched.size();
  return tenants;
}

}  // namespace gpuwhy
