#include "analyze/samples.hpp"

#include <fmt/core.h>

#include "analyze/nvlink.hpp"
#include "analyze/statistics.hpp"
#include "base/units.hpp"
#include "model/names.hpp"

namespace gpuwhy {
namespace {

using Samples = std::vector<const Sample*>;

/// More than any GPU draws; some drivers give such figures with SUCCESS.
constexpr double kImplausibleWatts = 3000;

Statistic statistic(const Samples& samples, Reading Sample::* column) {
  double sum = 0;
  size_t count = 0;
  Statistic result;
  for (const Sample* sample : samples) {
    const Reading value = sample->*column;
    if (!value || (column == &Sample::power_w && *value > kImplausibleWatts)) continue;
    sum += *value;
    ++count;
    result.max = std::max(*value, result.max.value_or(*value));
  }
  if (count > 0) result.mean = ratio(sum, count);
  return result;
}

/// From the driver's counter, which restarts when the driver is reloaded; without one, from the power.
Reading energy(const Samples& samples, const SampleSummary& summary) {
  Reading total;
  Reading previous;
  for (const Sample* sample : samples) {
    if (!sample->energy_j) continue;
    if (previous) total = total.value_or(0) + std::max(*sample->energy_j - *previous, 0.0);
    previous = sample->energy_j;
  }
  return total || summary.sampled_ns == 0 ? total : Reading(*summary.power_w.mean * ratio(summary.sampled_ns, kSecond));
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
std::optional<std::map<std::string, IntervalSet>> throttled(const Samples& samples, const IntervalSet& selected) {
  std::optional<std::map<std::string, IntervalSet>> periods;
  for (size_t i = 0; i < samples.size(); ++i) {
    const Reading mask = samples[i]->clock_reasons;
    if (!mask || *mask < 0) continue;
    if (!periods) periods.emplace();
    if (i + 1 == samples.size()) break;
    for (const std::string& reason : clock_reason_names(static_cast<uint64_t>(*mask) & ~kHarmlessClockReasons)) {
      (*periods)[reason].append({samples[i]->time, samples[i + 1]->time});
    }
  }
  if (periods) {
    add_counted(samples, &Sample::sw_thermal_us, (*periods)["sw-thermal"]);
    add_counted(samples, &Sample::hw_thermal_us, (*periods)["hw-thermal"]);
    add_counted(samples, &Sample::hw_power_brake_us, (*periods)["hw-power-brake"]);
    std::erase_if(*periods, [](const auto& reason) { return reason.second.empty(); });
  }
  if (periods && !selected.empty()) {
    for (auto& [reason, time] : *periods) time = time.intersect(selected);
  }
  return periods;
}

std::set<ProcessId> processes_on(const Recording& recording, DeviceId device) {
  std::set<ProcessId> users;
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

SampleSummary summarize_samples(const Recording& recording, DeviceId device, Interval time) {
  Samples samples;
  for (const Sample& sample : recording.samples) {
    if (sample.device == device && time.contains(sample.time)) samples.push_back(&sample);
  }
  SampleSummary summary{.count = samples.size()};
  if (samples.empty()) return summary;
  summary.sampled_ns = samples.back()->time - samples.front()->time;
  summary.utilization_pct = statistic(samples, &Sample::utilization_pct);
  summary.memory_used_bytes = statistic(samples, &Sample::memory_used_bytes);
  summary.sm_clock_mhz = statistic(samples, &Sample::sm_clock_mhz);
  summary.temperature_c = statistic(samples, &Sample::temperature_c);
  summary.power_w = statistic(samples, &Sample::power_w);
  summary.sm_active_pct = statistic(samples, &Sample::sm_active_pct);
  summary.occupancy_pct = statistic(samples, &Sample::occupancy_pct);
  summary.tensor_active_pct = statistic(samples, &Sample::tensor_active_pct);
  summary.dram_active_pct = statistic(samples, &Sample::dram_active_pct);
  summary.fp32_active_pct = statistic(samples, &Sample::fp32_active_pct);
  summary.fp64_active_pct = statistic(samples, &Sample::fp64_active_pct);
  summary.pcie_tx_bytes_per_s = statistic(samples, &Sample::pcie_tx_bytes_per_s);
  summary.pcie_rx_bytes_per_s = statistic(samples, &Sample::pcie_rx_bytes_per_s);
  summary.nvlink_tx_bytes_per_s = statistic(samples, &Sample::nvlink_tx_bytes_per_s);
  summary.nvlink_rx_bytes_per_s = statistic(samples, &Sample::nvlink_rx_bytes_per_s);
  NvLinkMeter nvlinks;
  nvlinks.add(recording, device, time);
  const double seconds = ratio(summary.sampled_ns, kSecond);  // Another tool's log has only rates.
  summary.nvlink_tx_bytes = nvlinks.tx_bytes().value_or(*summary.nvlink_tx_bytes_per_s.mean * seconds);
  summary.nvlink_rx_bytes = nvlinks.rx_bytes().value_or(*summary.nvlink_rx_bytes_per_s.mean * seconds);
  summary.power_limit_w = statistic(samples, &Sample::power_limit_w).max;
  // A log with no times has no length, and so no energy.
  if (recording.fact("times") == "assumed") summary.sampled_ns = 0;
  summary.energy_j = energy(samples, summary);
  if (recording.fact("times") != "assumed") summary.throttled = throttled(samples, IntervalSet(recording.selection));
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

Tenants find_tenants(const Recording& recording, DeviceId device, Interval time) {
  struct Listed {
    Nanos first = 0;
    ProcessId process{};
    bool in_time = false;
    bool computed = false;
  };
  std::map<uint32_t, Listed> listed;
  for (const ProcessSample& sample : recording.process_samples) {
    if (sample.device != device) continue;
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
