#include "record/gpu_sampler.hpp"

#include <fmt/core.h>

#include <utility>

#include "model/names.hpp"
#include "model/plausible.hpp"
#include "sample/gpu_processes.hpp"

namespace gpuwhy {
namespace {

constexpr Nanos kFrugalUtilizationPeriod = 3 * kSlowPeriod;

/// Without GPM, measuring one GPU's PCIe traffic blocks for 40 ms, and is done once in this much of a period.
constexpr Nanos kTimeForPcie = 250 * kMillisecond;

}  // namespace

GpuSampler::GpuSampler(Nvml& nvml, Journal& journal, ProcessTree& tree, const SamplingPlan& plan, Guard guard)
    : journal_(journal),
      tree_(tree),
      plan_(plan),
      guard_(std::move(guard)),
      open_(open_gpus(nvml)),
      xids_(nvml, open_.gpus),
      names_(journal, tree, plan.naming) {
  if (plan.skip_costly_calls) std::ranges::for_each(open_.gpus, &Gpu::skip_counters);
  guard_([&] {
    auto entry = journal_.open();
    for (Gpu& gpu : open_.gpus) watched_.push_back({gpu, entry.device(gpu.description())});
    for (const unsigned index : open_.lost) {
      const DeviceId id = entry.device({.device = {.index = static_cast<int32_t>(index)}});
      entry.recording.device_events.push_back({monotonic_ns(), id, DeviceEventKind::lost});
    }
    entry.recording.add_fact(FactKey::driver_version, nvml.driver_version());
    if (xids_.listening()) entry.recording.add_fact(FactKey::driver_xids, "heard");
    for (const std::string& problem : open_.problems) entry.recording.add_notice(problem);
  });
}

void GpuSampler::sample(bool last) {
  const Nanos began = monotonic_ns();
  for (Watched& watched : watched_) sample(watched, last);
  const std::vector<XidListener::Heard> heard = xids_.take();
  guard_([&] {
    names_.forget_unlisted(began);
    for (const auto& [gpu, code] : heard)
      journal_.open().recording.device_events.push_back({began, watched_[gpu].id, DeviceEventKind::xid, code});
  });
  if (!last) measure_pcie();
}

void GpuSampler::measure_pcie() {
  Nanos turns = std::max<Nanos>(1, plan_.period / kTimeForPcie);
  for (size_t asked = 0; asked < open_.gpus.size() && turns > 0; ++asked) {
    if (open_.gpus[pcie_turn_++ % open_.gpus.size()].measure_pcie(monotonic_ns())) --turns;
  }
}

void GpuSampler::sample(Watched& watched, bool last) {
  const Nanos now = monotonic_ns();
  Gpu::Readings readings = watched.gpu.sample(now, last);
  const std::vector<NvLinkDescription> links = watched.gpu.new_nvlinks(now);
  std::vector<ProcessSample> processes =
      watched.gpu.processes().sample(now, last, plan_.skip_costly_calls ? kFrugalUtilizationPeriod : kSlowPeriod);
  check(watched, processes);
  has_grown(watched, processes);
  guard_([&] {
    put_processes(watched, processes);
    put_readings(watched, readings, links);
  });
}

void GpuSampler::put_readings(Watched& watched, Gpu::Readings& readings, const std::vector<NvLinkDescription>& links) {
  auto entry = journal_.open();
  Recording& recording = entry.recording;
  const Nanos now = readings.sample.time;
  recording.samples.emplace_back(readings.sample).device = watched.id;
  for (const NvLinkSample& link : readings.nvlinks) recording.nvlink_samples.emplace_back(link).device = watched.id;
  for (const NvLinkDescription& description : links) {
    NvLink& link = recording.nvlinks.emplace_back(description.link);
    link.device = watched.id;
    link.peer_pci_bus = entry.string(description.peer_pci_bus);
    for (const Watched& other : watched_) {
      if (description.peer_pci_bus.empty() || other.gpu.description().pci_bus != description.peer_pci_bus) continue;
      link.peer = other.id;
      link.peer_kind = PeerKind::gpu;
    }
  }
  if (!std::exchange(watched.lost, readings.lost) && readings.lost)
    recording.device_events.push_back({now, watched.id, DeviceEventKind::lost});
  if (readings.implausible_watts && !std::exchange(watched.warned_of_power, true)) {
    recording.add_notice(fmt::format("The driver gave an implausible {:.0f} W for {}. Such readings are left out.",
                                     *readings.implausible_watts, device_label(recording.devices[watched.id])),
                         {}, now);
  }
}

void GpuSampler::put_processes(const Watched& watched, std::vector<ProcessSample>& processes) {
  names_.match(processes);
  // A tracer's word needs none of that caution.
  if (plan_.naming == Naming::by_tracers) {
    for (ProcessSample& process : processes) process.process = tree_.find(static_cast<pid_t>(process.driver_pid));
  }
  const auto entry = journal_.open();
  for (ProcessSample& process : processes) {
    process.device = watched.id;
    // In a container the number may be the host's, and match one of ours by chance.
    if (!entry.recording.processes[process.process].opened_gpu) process.process = ProcessId::none;
    entry.recording.process_samples.push_back(process);
  }
}

void GpuSampler::check(const Watched& watched, std::vector<ProcessSample>& processes) {
  for (ProcessSample& process : processes) forget_impossible(process, watched.gpu.description().device);
}

bool GpuSampler::has_grown(Watched& watched, const std::vector<ProcessSample>& processes) {
  std::map<uint32_t, double> before = std::exchange(watched.held, {});
  for (const ProcessSample& process : processes) watched.held[process.driver_pid] = process.memory_bytes.value_or(0);
  return std::ranges::any_of(watched.held, [&](const auto& now) { return now.second > before[now.first]; });
}

bool GpuSampler::has_processes() const {
  return std::ranges::any_of(watched_, [](const Watched& watched) { return !watched.held.empty(); });
}

void GpuSampler::look_for_peaks() {
  for (Watched& watched : watched_) {
    if (watched.held.empty()) continue;
    std::vector<ProcessSample> processes = watched.gpu.processes().poll(monotonic_ns());
    check(watched, processes);
    if (has_grown(watched, processes)) guard_([&] { put_processes(watched, processes); });
  }
}

}  // namespace gpuwhy
