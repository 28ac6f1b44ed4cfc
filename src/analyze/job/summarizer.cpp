#include "analyze/job/summarizer.hpp"

#include <fmt/core.h>

#include <set>

#include "analyze/account/processes.hpp"
#include "model/launcher.hpp"

namespace gpuwhy::job {
namespace {

/// Of each member, the latest segments are kept.
constexpr size_t kMostParts = 128;

std::string gpu_key(const Recording& recording, DeviceId id) {
  const Device& device = recording.devices[id];
  if (!recording.devices.has(id)) return {};
  if (device.uuid != StringId::none) return recording.text(device.uuid);
  // An imported file numbers the GPUs that its process could see, which for each rank can be another GPU 0.
  const int32_t rank = recording.processes.empty() ? -1 : recording.processes.rows().front().rank;
  return fmt::format("{}/{}/{}/{}", recording.text(device.host), rank, device.index, device.mig_instance);
}

std::vector<Gpu> gpus_in_use(const Recording& recording, const Diagnosis& diagnosis, Nanos duration) {
  const auto used = [](const DeviceReport& report) {
    return (report.trace && report.trace->span_ns > 0) || !report.tenants.own.empty();
  };
  const bool any_used = std::ranges::any_of(diagnosis.devices, used);
  std::vector<Gpu> gpus;
  for (const DeviceReport& report : diagnosis.devices) {
    if (any_used && !used(report)) continue;
    const bool steady = report.trace && report.trace->steady_ns > 0;
    gpus.push_back({.key = gpu_key(recording, report.device),
                    .name = recording.text(recording.devices[report.device].name),
                    .held_ns = duration,
                    .steady_ns = steady ? report.trace->steady.length() : duration,
                    .busy = steady ? ratio(report.trace->steady_busy_ns, report.trace->steady_ns)
                                   : *report.samples.utilization_pct.mean / 100,
                    .power_w = report.samples.power_w.mean});
  }
  return gpus;
}

/// Fills in what tells whose a finding is among many recordings.
void identify(const Recording& recording, const std::vector<Gpu>& gpus, Finding& finding) {
  const Process& process = recording.processes[finding.process];
  finding.pid = process.pid;
  finding.device_index = recording.devices[finding.device].index;
  finding.host = recording.text(process.host);
  if (process.rank >= 0) finding.ranks = {process.rank};
  if (finding.device != DeviceId::none) return finding.gpus.push_back(gpu_key(recording, finding.device));
  for (const Gpu& gpu : gpus) finding.gpus.push_back(gpu.key);
}

}  // namespace

DeviceId Summarizer::main_device(ProcessId process) {
  const std::map<DeviceId, OnGpu>& work = processes_[process].work;
  const auto most = std::ranges::max_element(work, {}, [](const auto& entry) { return entry.second.operations; });
  return most != work.end() ? most->first : homes_.of(process);
}

void Summarizer::keep(OnGpu& work, Member part) const {
  work.comm_ns += part.comm_ns;
  work.hidden_ns += part.hidden_ns;
  work.parts.push_back(std::move(part));
  // Where collectives run on the GPU, the host's waits say nothing more.
  std::erase_if(work.parts,
                [&](const Member& each) { return work.comm_ns > 0 ? each.comm_ns == 0 : each.compared_ns == 0; });
  size_t kept = 0;
  auto first = work.parts.end();
  while (first != work.parts.begin() && kept < most_collectives_ &&
         static_cast<size_t>(work.parts.end() - first) < kMostParts)
    kept += (--first)->collectives.size();
  work.parts.erase(work.parts.begin(), first);
}

void Summarizer::add_work(const Explained& gpu) {
  const Timeline& timeline = gpu.graph.timeline;
  for (const ProcessId process : timeline.processes) {
    Followed& followed = processes_[process];
    OnGpu& work = followed.work[timeline.device];
    for (const Work& item : timeline.work) {
      if (item->process != process || !timeline.owns(item)) continue;
      ++work.operations;
      followed.last_work = std::max(followed.last_work, item->end);
    }
    followed.launches.merge(timeline.launching_threads(process));
    if (gpu.graph.phases.steady.length() > 0)
      followed.first_work = std::min(followed.first_work, gpu.graph.phases.steady.start);
    keep(work,
         measure(gpu, {process, followed.feeding_thread(timeline.recording.processes[process])}, most_collectives_));
  }
}

void Summarizer::add_host(const Segment& segment) {
  const Recording& recording = segment.recording;
  for (const ClockAnchor& anchor : recording.anchors) {
    if (!to_wall_clock_ && anchor.wall_clock != 0) to_wall_clock_ = anchor.wall_clock - anchor.time;
  }
  if (recording.ending() == Ending::succeeded || recording.host_samples.empty()) return;  // It did not hang.
  threads_.add(segment);
  homes_.add(recording.process_samples);
  for (const Sample& sample : recording.samples) {
    if (*sample.utilization_pct > 0) first_busy_sample_ = std::min(first_busy_sample_, sample.time);
  }
  for (const ProcessId id : recording.processes.ids()) {
    const Process& row = recording.processes[id];
    if (!row.opened_gpu && !processes_.contains(id)) continue;
    Followed& followed = processes_[id];
    // With no trace, work starts at the first sample that shows a busy GPU.
    const Nanos began = row.tracer_worked ? followed.first_work : first_busy_sample_;
    const Interval time{std::max(recording.fact(FactKey::began) ? segment.extent.start : began, segment.own.start),
                        segment.own.end};
    if (time.length() > 0)
      followed.stays.add(segment, segment.host.during({id, followed.feeding_thread(row)}, time), main_device(id),
                         followed.last_work);
  }
}

/// Children inherit a rank's number, and a restarted rank takes it over. It goes to whichever worked last.
std::vector<ProcessId> Summarizer::choose_processes(const Recording& recording, const Diagnosis& diagnosis,
                                                    Summary& summary) {
  // torchrun starts CUDA too, and under srun has a number of its own, which counts machines.
  std::set<ProcessId> launchers;
  for (const Process& process : recording.processes.rows()) {
    summary.distributed |= process.rank >= 0;
    ProcessId above = process.rank >= 0 ? process.parent : ProcessId::none;
    while (above != ProcessId::none && launchers.insert(above).second) above = recording.processes[above].parent;
  }
  // A loader's workers inherit the GPU's descriptors, and wait at one place whenever the loop is ahead of them.
  std::set<ProcessId> helpers;
  for (const ProcessReport* report : split_helpers(recording, diagnosis.processes).helpers)
    helpers.insert(report->process);
  std::map<int32_t, ProcessId> by_rank;
  std::vector<ProcessId> chosen;
  for (const ProcessReport& report : diagnosis.processes) {
    const Process& process = recording.processes[report.process];
    const Followed& followed = processes_[report.process];
    if (launchers.contains(report.process) && followed.work.empty()) continue;
    if (process.rank >= 0) {
      ProcessId& holder = by_rank.try_emplace(process.rank, report.process).first->second;
      if (followed.last_work > processes_[holder].last_work) holder = report.process;
    } else if (process.opened_gpu && (!process.tracer_worked || !followed.work.empty()) &&
               !helpers.contains(report.process)) {
      chosen.push_back(report.process);
    }
  }
  for (const auto& [rank, process] : by_rank) {
    chosen.push_back(process);
    summary.ranks.push_back(rank);
  }
  return chosen;
}

Member Summarizer::member_of(const Recording& recording, ProcessId process, DeviceId device, Nanos end) {
  const Process& row = recording.processes[process];
  Followed& followed = processes_[process];
  const OnGpu& work = followed.work[device];
  Member member = join(work.parts);
  member.rank = row.rank;
  member.pid = row.pid;
  member.device_index = recording.devices[device].index;
  member.host = recording.text(row.host);
  member.gpu = gpu_key(recording, device);
  member.process = process;
  member.device = device;
  member.comm_ns = work.comm_ns;
  member.hidden_ns = work.hidden_ns;
  for (Collective& collective : member.collectives) {
    collective.start += to_wall_clock_.value_or(0);
    collective.end += to_wall_clock_.value_or(0);
  }
  member.last = followed.stays.last_seen(recording, process, end);
  LastSeen& last = member.last;
  if (last.stuck_ns > 0) last.others = threads_.beside(recording, {process, followed.feeding_thread(row)}, end);
  // A request reaches a queue only through another thread, and so not where all the others wait on locks too.
  const auto is_locked = [](const ThreadPlace& other) { return other.state == ThreadState::lock; };
  if (last.stuck_throughout && last.state == ThreadState::lock && std::ranges::all_of(last.others, is_locked))
    last.awaits_requests = false;
  return member;
}

Summary Summarizer::finish(const Recording& recording, Interval extent, const Diagnosis& diagnosis,
                           std::vector<Finding> findings) {
  Summary summary{.start = to_wall_clock_ ? extent.start + *to_wall_clock_ : 0,
                  .duration_ns = extent.length(),
                  .damaged = recording.has_lost(LossKind::damaged_chunks) || recording.has_lost(LossKind::cut_file),
                  .gpus = gpus_in_use(recording, diagnosis, extent.length()),
                  .findings = std::move(findings),
                  .losses = diagnosis.losses,
                  .notices = diagnosis.notices};
  for (Finding& finding : summary.findings) identify(recording, summary.gpus, finding);
  for (const DeviceReport& report : diagnosis.devices) summary.distributed |= report.trace && report.trace->comm_ns > 0;
  const std::vector<ProcessId> processes = choose_processes(recording, diagnosis, summary);
  for (const ProcessId process : processes) {
    const DeviceId main = main_device(process);
    summary.members.push_back(member_of(recording, process, main, extent.end));
    for (const auto& [device, work] : processes_[process].work) {
      if (device != main && work.comm_ns > 0)
        summary.members.push_back(member_of(recording, process, device, extent.end));
    }
  }

  const Launch launch = launch_of(recording, processes.empty() ? ProcessId::none : processes.back());
  // With no tracer to read each process's variables, the recorder's own say which rank the file is.
  if (summary.ranks.empty() && launch.rank >= 0) {
    summary.ranks = {launch.rank};
    if (summary.members.size() == 1) summary.members.front().rank = launch.rank;
    for (Finding& finding : summary.findings) finding.ranks = summary.ranks;
  }
  summary.job = launch.job;
  summary.world_size = launch.world_size;
  if (!recording.processes.empty()) summary.command = recording.text(recording.processes.rows().front().command);
  return summary;
}

}  // namespace gpuwhy::job
