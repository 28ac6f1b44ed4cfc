#include "analyze/stretches.hpp"

#include <utility>

#include "analyze/causes/causes.hpp"
#include "analyze/job/job.hpp"
#include "analyze/ledger.hpp"
#include "analyze/merge.hpp"
#include "analyze/statistics.hpp"
#include "model/clocks.hpp"
#include "model/schema.hpp"

namespace gpuwhy {
namespace {

/// The host runs about a thousand launches ahead of the GPU at most.
constexpr size_t kCarriedRows = 8192;

/// Of the samples, this many are kept for the sparklines, or this many for each GPU.
constexpr size_t kMostSamples = 8192;
constexpr size_t kMostSamplesEach = 24;

template <class Row>
std::vector<Row> latest(const std::vector<Row>& rows) {
  return {rows.end() - static_cast<ptrdiff_t>(std::min(rows.size(), kCarriedRows)), rows.end()};
}

template <class Map>
auto values_of(const Map& map) {
  std::vector<typename Map::mapped_type> values;
  values.reserve(map.size());
  for (const auto& [key, value] : map) values.push_back(value);
  return values;
}

/// The steady time that a stretch stands for, traced or not.
double weight_of(const DeviceReport& report, Interval time) {
  if (!report.trace) return static_cast<double>(time.length());
  const bool has_work = report.trace->steady_ns > 0 || report.trace->stalls.count > 0;
  return has_work ? static_cast<double>(report.trace->steady_ns + report.trace->untraced_ns) : 0;
}

}  // namespace

void StretchedDiagnosis::add(Recording& recording, Interval time, bool last) {
  surroundings_.goes_on = !last;
  recording.selection = {time};
  align_clocks(recording);
  Diagnosis part = diagnose(recording, surroundings_);
  for (DeviceReport& report : part.devices) {
    if (report.trace && surroundings_.running.contains(report.device)) --report.trace->memsets;
    if (sampled_.contains(report.device)) --report.samples.count;
  }
  job::name_waits(recording, part);
  summarizer_.add(recording, part, time);
  add_verdicts(part, time);
  merge(whole_, std::move(part));
  thin_samples(recording, time);
  carry_over(recording);
}

void StretchedDiagnosis::add_verdicts(const Diagnosis& part, Interval time) {
  length_ += time.length();
  std::map<DeviceId, double> weights{{DeviceId::none, static_cast<double>(time.length())}};
  for (const DeviceReport& report : part.devices) weights[report.device] = weight_of(report, time);
  for (const auto& [device, weight] : weights) weights_[device] += weight;
  for (const auto* list : {&part.findings, &part.notes}) {
    for (const Finding& finding : *list) {
      Verdicts& verdicts = verdicts_[{finding.device, finding.cause}];
      const double weight = weights[finding.device] * finding.saving.value_or(1);
      verdicts.saved_ns += weight;
      verdicts.present_ns += time.length();
      if (finding.where != FrameId::none) verdicts.lines[finding.where] += weight;
      if (weight <= verdicts.best_weight) continue;
      verdicts.best = finding;
      verdicts.best_weight = weight;
    }
  }
}

void StretchedDiagnosis::thin_samples(const Recording& recording, Interval time) {
  const auto shares_slot = [&](const Sample& sample) {
    const Nanos slot = sample.time / sample_spacing_;
    const auto [latest, first] = sample_slots_.try_emplace(sample.device, slot);
    return !first && std::exchange(latest->second, slot) == slot;
  };
  const size_t most = std::max(kMostSamples, kMostSamplesEach * recording.devices.size());
  samples_.reserve(most + 1);
  for (const Sample& sample : recording.samples) {
    if (time.contains(sample.time) && !shares_slot(sample)) samples_.push_back(sample);
    while (samples_.size() > most && sample_spacing_ < kForever) {
      sample_spacing_ *= 2;
      sample_slots_.clear();
      std::erase_if(samples_, shares_slot);
    }
  }
}

void StretchedDiagnosis::keep_live_allocations(Recording& recording) {
  std::set<ProcessId> processes;
  for (const Allocation& allocation : recording.allocations) processes.insert(allocation.process);
  std::vector<Allocation> live;
  for (const ProcessId process : processes) {
    Ledger ledger(recording, process);
    for (const auto& [address, block] : ledger.advance(kForever).live()) live.push_back(*block);
  }
  std::ranges::sort(live, {}, &Allocation::time);
  recording.allocations = std::move(live);
}

// So that no time falls between two stretches, the next starts with an empty memset where each GPU's work ended, and
// with a sample that holds only its counters.
void StretchedDiagnosis::carry_over(Recording& recording) {
  std::map<DeviceId, Operation> ends;
  for (const Operation& operation : recording.operations) {
    Operation& end = ends.try_emplace(operation.device, operation).first->second;
    if (operation.end >= end.end) end = operation;
  }
  for (auto& [device, end] : ends) {
    end = {.start = end.end,
           .end = end.end,
           .correlation = end.correlation,
           .stream = end.stream,
           .process = end.process,
           .device = device,
           .kind = OperationKind::memset};
    surroundings_.running.insert(device);
  }
  std::map<DeviceId, Sample> counters;
  for (const Sample& sample : recording.samples) {
    Sample& last = counters[sample.device];
    last = {.time = sample.time,
            .device = sample.device,
            .energy_j = sample.energy_j ? sample.energy_j : last.energy_j,
            .clock_reasons = sample.clock_reasons};
    sampled_.insert(sample.device);
  }
  std::map<std::pair<DeviceId, uint32_t>, NvLinkSample> links;
  for (const NvLinkSample& sample : recording.nvlink_samples) links[{sample.device, sample.number}] = sample;
  // A process that the driver knows by another number is told by when it first appeared.
  std::map<std::pair<DeviceId, uint32_t>, ProcessSample> tenants;
  for (const ProcessSample& sample : recording.process_samples)
    tenants.try_emplace({sample.device, sample.driver_pid}, sample);

  keep_live_allocations(recording);
  Recording carried{.operations = values_of(ends),
                    .calls = latest(recording.calls),
                    .call_targets = latest(recording.call_targets),
                    .allocations = std::move(recording.allocations),
                    .samples = values_of(counters),
                    .process_samples = values_of(tenants),
                    .host_samples = latest(recording.host_samples),
                    .nvlink_samples = values_of(links),
                    .device_events = latest(recording.device_events)};
  if (!recording.anchors.empty()) carried.anchors = {recording.anchors.front()};
  for_each_event_table(recording, [&]<class Rows>(int, const char*, Rows& rows) {
    for_each_event_table(carried, [&]<class Others>(int, const char*, Others& kept) {
      if constexpr (std::is_same_v<Rows, Others>) rows.assign(kept.begin(), kept.end());
    });
  });
}

Diagnosis StretchedDiagnosis::finish(Recording& recording) {
  std::vector<Finding> ranked;
  // The samples of a whole machine merge exactly, so they are judged as one and not by the stretch.
  if (recording.processes.empty() && surroundings_.running.empty()) {
    verdicts_.clear();
    const SampleIndex index(recording);
    const Host host(recording);
    for (const DeviceReport& report : whole_.devices) {
      for (const auto cause : causes::kFromSamples) {
        if (auto verdict = cause({recording, index, host, report, {}})) ranked.push_back(std::move(*verdict));
      }
    }
  }
  for (auto& [key, verdicts] : verdicts_) {
    Finding& finding = verdicts.best;
    if (finding.cause == Cause::gpu_unused && verdicts.present_ns < length_) continue;
    if (finding.cause == Cause::underused &&
        (verdicts.present_ns * 2 < length_ || surroundings_.running.contains(finding.device)))
      continue;
    if (finding.saving) finding.saving = ratio(verdicts.saved_ns, weights_[finding.device]);
    if (!verdicts.lines.empty())
      finding.where = std::ranges::max_element(verdicts.lines, {}, [](const auto& line) { return line.second; })->first;
    ranked.push_back(std::move(finding));
  }
  rank(std::move(ranked), whole_);
  recording.operations.clear();
  recording.samples = std::move(samples_);
  return std::move(whole_);
}

}  // namespace gpuwhy
