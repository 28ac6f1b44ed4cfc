#include "analyze/job/summary.hpp"

#include <fmt/core.h>

#include <set>

#include "analyze/job/last_seen.hpp"
#include "analyze/job/summarizer.hpp"
#include "model/launcher.hpp"

namespace gpuwhy::job {
namespace {

/// Of each member, the latest stretches are kept.
constexpr size_t kMostParts = 64;

/// What a process did on one GPU.
struct Work {
  size_t operations = 0;
  Nanos comm_ns = 0;
  Nanos hidden_ns = 0;
  std::vector<Member> parts;
};

struct Followed {
  std::map<DeviceId, Work> work;
  std::map<ThreadId, size_t> launches;
  Nanos first_work = kForever;
  Nanos last_work = -kForever;
  StayTracker stays;
};

using Processes = std::map<ProcessId, Followed>;

template <class Map, class Count>
auto key_of_most(const Map& map, Count count, typename Map::key_type otherwise) {
  return map.empty() ? otherwise : std::ranges::max_element(map, {}, [&](const auto& entry) {
                                     return std::invoke(count, entry.second);
                                   })->first;
}

void keep(Work& work, Member part, size_t most_collectives) {
  work.comm_ns += part.comm_ns;
  work.hidden_ns += part.hidden_ns;
  work.parts.push_back(std::move(part));
  // Where collectives run on the GPU, the host's waits say nothing more.
  std::erase_if(work.parts,
                [&](const Member& each) { return work.comm_ns > 0 ? each.comm_ns == 0 : each.compared_ns == 0; });
  size_t kept = 0;
  auto first = work.parts.end();
  while (first != work.parts.begin() && kept < most_collectives &&
         static_cast<size_t>(work.parts.end() - first) < kMostParts)
    kept += (--first)->collectives.size();
  work.parts.erase(work.parts.begin(), first);
}

class Writer {
 public:
  Writer(const Recording& recording, const Diagnosis& diagnosis, Processes& processes,
         std::optional<Nanos> to_wall_clock)
      : recording_(recording),
        diagnosis_(diagnosis),
        processes_(processes),
        to_wall_clock_(to_wall_clock),
        waits_(recording),
        extent_(recording.extent()) {}

  Summary run();

 private:
  std::string key_of(DeviceId id) const;
  std::vector<ProcessId> choose_processes();
  void add_member(ProcessId process, DeviceId device);
  void add_gpus();
  void add_verdict(const Finding& finding, bool note);

  const Recording& recording_;
  const Diagnosis& diagnosis_;
  Processes& processes_;
  std::optional<Nanos> to_wall_clock_;
  RankWaits waits_;
  Interval extent_;
  Summary summary_;
};

std::string Writer::key_of(DeviceId id) const {
  const Device& device = recording_.devices[id];
  if (!recording_.devices.has(id)) return {};
  if (device.uuid != StringId::none) return recording_.text(device.uuid);
  // An imported file numbers the GPUs that its process could see, which for each rank can be another GPU 0.
  const int32_t rank = recording_.processes.empty() ? -1 : recording_.processes.rows().front().rank;
  return fmt::format("{}/{}/{}/{}", recording_.text(device.host), rank, device.index, device.mig_instance);
}

/// Children inherit a rank's number, and a restarted rank takes it over. It goes to whichever worked last.
std::vector<ProcessId> Writer::choose_processes() {
  // torchrun starts CUDA too, and under srun has a number of its own, which counts machines.
  std::set<ProcessId> launchers;
  for (const Process& process : recording_.processes.rows()) {
    ProcessId above = process.rank >= 0 ? process.parent : ProcessId::none;
    while (above != ProcessId::none && launchers.insert(above).second) above = recording_.processes[above].parent;
  }
  std::map<int32_t, ProcessId> by_rank;
  std::vector<ProcessId> chosen;
  for (const ProcessReport& report : diagnosis_.processes) {
    const Process& process = recording_.processes[report.process];
    if (launchers.contains(report.process) && processes_[report.process].work.empty()) continue;
    if (process.rank >= 0) {
      ProcessId& holder = by_rank.try_emplace(process.rank, report.process).first->second;
      if (processes_[report.process].last_work > processes_[holder].last_work) holder = report.process;
    } else if (process.opened_gpu && (!process.tracer_worked || !processes_[report.process].work.empty())) {
      chosen.push_back(report.process);
    }
  }
  for (const auto& [rank, process] : by_rank) {
    chosen.push_back(process);
    summary_.ranks.push_back(rank);
  }
  return chosen;
}

void Writer::add_member(ProcessId process, DeviceId device) {
  const Process& row = recording_.processes[process];
  Followed& followed = processes_[process];
  const Work& work = followed.work[device];
  Member& member = summary_.members.emplace_back(join(work.parts));
  member.rank = row.rank;
  member.pid = row.pid;
  member.device_index = recording_.devices[device].index;
  member.host = recording_.text(row.host);
  member.gpu = key_of(device);
  member.process = process;
  member.device = device;
  member.comm_ns = work.comm_ns;
  member.hidden_ns = work.hidden_ns;
  for (Collective& collective : member.collectives) {
    collective.start += to_wall_clock_.value_or(0);
    collective.end += to_wall_clock_.value_or(0);
  }
  member.last = followed.stays.last_seen(recording_, member, waits_, extent_.end);
}

void Writer::add_gpus() {
  const auto worked = [](const DeviceReport& report) { return report.trace && report.trace->span_ns > 0; };
  std::set<DeviceId> used;
  for (const DeviceReport& report : diagnosis_.devices) {
    if (worked(report)) used.insert(report.device);
  }
  for (const ProcessSample& sample : recording_.process_samples) {
    if (sample.process != ProcessId::none) used.insert(sample.device);
  }
  for (const DeviceReport& report : diagnosis_.devices) {
    if (!used.empty() && !used.contains(report.device)) continue;
    Gpu gpu{.key = key_of(report.device),
            .name = recording_.text(recording_.devices[report.device].name),
            .held_ns = extent_.length(),
            .steady_ns = extent_.length(),
            .busy = *report.samples.utilization_pct.mean / 100,
            .power_w = report.samples.power_w.mean};
    if (worked(report) && report.trace->steady_ns > 0) {
      gpu.steady_ns = report.trace->steady.length();
      gpu.busy = ratio(report.trace->steady_busy_ns, report.trace->steady_ns);
    }
    summary_.gpus.push_back(std::move(gpu));
  }
}

void Writer::add_verdict(const Finding& finding, bool note) {
  const Process& process = recording_.processes[finding.process];
  Verdict verdict{.cause = finding.cause,
                  .saving = finding.saving ? Reading(*finding.saving) : Reading(),
                  .note = note,
                  .where = place_of(recording_, finding.where),
                  .headline = finding.headline,
                  .evidence = finding.evidence,
                  .advice = finding.advice,
                  .pid = process.pid,
                  .device_index = recording_.devices[finding.device].index,
                  .host = recording_.text(process.host)};
  if (process.rank >= 0) verdict.ranks = {process.rank};
  if (finding.device != DeviceId::none) {
    verdict.gpus = {key_of(finding.device)};
  } else {
    for (const Gpu& gpu : summary_.gpus) verdict.gpus.push_back(gpu.key);
  }
  summary_.verdicts.push_back(std::move(verdict));
}

Summary Writer::run() {
  const std::vector<ProcessId> processes = choose_processes();
  for (const ProcessId process : processes) {
    const DeviceId main = key_of_most(processes_[process].work, &Work::operations, DeviceId::none);
    add_member(process, main);
    for (const auto& [device, work] : processes_[process].work) {
      if (device != main && work.comm_ns > 0) add_member(process, device);
    }
  }
  add_gpus();
  for (const Finding& finding : diagnosis_.findings) add_verdict(finding, false);
  for (const Finding& note : diagnosis_.notes) add_verdict(note, true);

  const Launch launch = launch_of(recording_, processes.empty() ? ProcessId::none : processes.back());
  // With no tracer to read each process's variables, the recorder's own say which rank the file is.
  if (summary_.ranks.empty() && launch.rank >= 0) {
    summary_.ranks = {launch.rank};
    if (summary_.members.size() == 1) summary_.members.front().rank = launch.rank;
    for (Verdict& verdict : summary_.verdicts) verdict.ranks = summary_.ranks;
  }
  summary_.job = launch.job;
  summary_.world_size = launch.world_size;
  if (!recording_.processes.empty()) summary_.command = recording_.text(recording_.processes.rows().front().command);
  summary_.start = to_wall_clock_ ? extent_.start + *to_wall_clock_ : 0;
  summary_.duration_ns = extent_.length();
  summary_.losses = diagnosis_.losses;
  summary_.damaged = summary_.losses.contains("damaged_chunks") || summary_.losses.contains("cut_file");
  summary_.notices = diagnosis_.notices;
  return std::move(summary_);
}

}  // namespace

struct Summarizer::State {
  size_t most_collectives = 0;
  Processes processes;
  std::optional<Nanos> to_wall_clock;
  Nanos first_busy_sample = kForever;

  void count(const Recording& recording);
};

void Summarizer::State::count(const Recording& recording) {
  for (const ClockAnchor& anchor : recording.anchors) {
    if (!to_wall_clock && anchor.wall_clock != 0) to_wall_clock = anchor.wall_clock - anchor.time;
  }
  for (const Sample& sample : recording.samples) {
    if (sample.utilization_pct.value_or(0) > 0) first_busy_sample = std::min(first_busy_sample, sample.time);
  }
  for (const Operation& operation : recording.operations) {
    Followed& followed = processes[operation.process];
    ++followed.work[operation.device].operations;
    followed.last_work = std::max(followed.last_work, operation.end);
  }
  for (const Call& call : recording.calls) {
    if (call.kind == CallKind::launch) ++processes[call.process].launches[call.thread];
  }
}

Summarizer::Summarizer(size_t most_collectives) : state_(std::make_unique<State>(State{most_collectives})) {}
Summarizer::~Summarizer() = default;

void Summarizer::add(const Recording& recording, const Diagnosis& stretch, Interval time) {
  state_->count(recording);
  const Host host(recording);
  const RankWaits waits(recording);
  for (const ProcessReport& report : stretch.processes) {
    const Process& row = recording.processes[report.process];
    Followed& followed = state_->processes[report.process];
    const Host::Thread thread{report.process, key_of_most(followed.launches, std::identity(), row.pid)};
    for (const DeviceReport& device : stretch.devices) {
      const auto work = followed.work.find(device.device);
      if (work == followed.work.end() || !device.trace) continue;
      if (device.trace->steady_ns > 0) followed.first_work = std::min(followed.first_work, device.trace->steady.start);
      if (row.rank < 0 && device.trace->comm_ns == 0) continue;
      const MemberEvidence evidence{recording, host, waits, report.process, device.device, *device.trace, thread};
      keep(work->second, measure(evidence, state_->most_collectives), state_->most_collectives);
    }
    // With no trace, work starts at the first sample that shows a busy GPU. A program that succeeded did not hang.
    const Nanos since = row.tracer_worked ? followed.first_work : state_->first_busy_sample;
    if (since < time.end && recording.fact("ending") != "exited with status 0")
      followed.stays.add(recording, host.stacks(), host.during(thread, {std::max(since, time.start), time.end}),
                         followed.last_work);
  }
}

Summary Summarizer::finish(const Recording& recording, const Diagnosis& whole) {
  return Writer(recording, whole, state_->processes, state_->to_wall_clock).run();
}

Summary summarize(const Recording& recording, const Diagnosis& diagnosis, size_t most_collectives) {
  Summarizer summarizer(most_collectives);
  summarizer.add(recording, diagnosis, {-kForever, kForever});
  return summarizer.finish(recording, diagnosis);
}

}  // namespace gpuwhy::job
