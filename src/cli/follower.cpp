#include "cli/follower.hpp"

#include <fmt/core.h>

#include "analyze/analyzer.hpp"
#include "base/error.hpp"
#include "present/link_text.hpp"
#include "sample/identity.hpp"

namespace gpuwhy::cli {
namespace {

constexpr Nanos kJudged = 600 * kSecond;

}  // namespace

Follower::Follower(pid_t pid, Journal& journal, ProcessTree& tree) : pid_(pid), journal_(journal), tree_(tree) {
  const auto status = process_status(pid);
  if (!status || status->state == 'Z') {
    throw Error(
        fmt::format("there is no running process {}{}", pid,
                    in_host_pid_namespace() ? "" : " in this container; the driver may be giving you the host's PID"));
  }
  tree.identify(pid);
  tree.scan();
  journal.open().recording.add_fact(FactKey::began, kAfterStartUp);
  if (const std::string missing = missing_permission(pid); !missing.empty()) {
    journal.open().recording.add_notice(
        fmt::format("No Python stacks: gpuwhy may not read the memory of PID {}. {}", pid, missing));
  }
  host_.look_from_outside();
  host_.begin_sampling();
  host_.start();
}

void Follower::add(const Recording& recording) {
  if (!stacks_ || std::exchange(stacks_read_, recording.stacks.size()) != recording.stacks.size())
    stacks_ = std::make_shared<StackReader>(recording);
  idle_.add(recording, Host(recording, stacks_));
  listed_ |= std::ranges::any_of(recording.process_samples,
                                 [](const ProcessSample& sample) { return sample.process != ProcessId::none; });
  any_alive_ = false;
  for (const ProcessId id : recording.processes.ids()) {
    any_alive_ |= recording.processes[id].end == 0;
    any_opened_gpu_ |= recording.processes[id].opened_gpu;
  }
  recent_.facts.insert(recent_.facts.end(), recording.facts.begin(), recording.facts.end());
  append_events(recent_, recording);
  if (recent_.samples.empty() || recent_.samples.back().time - recent_.samples.front().time < kJudged + (kJudged / 4))
    return;
  recent_.sort();
  Recording kept;
  append_events(kept, recent_, {recent_.samples.back().time - kJudged, kForever});
  swap_events(kept, recent_);
}

bool Follower::update() {
  native_.unwind_queued();
  // For a moment in an exec, no row is open.
  return any_alive_ || !tree_.scan().empty();
}

std::string Follower::why_unlisted() const {
  if (listed_) return {};
  const char* reason = "None of them has been seen to use a GPU.";
  if (on_wsl()) {
    reason = "Under WSL it tells little or nothing of processes; `gpuwhy run` needs no list.";
  } else if (!in_host_pid_namespace()) {
    reason =
        "In a container it may list them under the host's PIDs: start the container with --pid=host, or use `gpuwhy "
        "run`.";
  } else if (any_opened_gpu_) {
    reason =
        "One has opened the GPU, but has no context yet, works through MPS, or is on a MIG instance that is hidden "
        "here.";
  }
  return fmt::format("The driver lists neither PID {} nor its children. {}", pid_, reason);
}

std::vector<Finding> Follower::findings() {
  Recording recording = header_of(journal_.open().recording);
  recording.facts = recent_.facts;
  swap_events(recording, recent_);
  recording.sort();
  return diagnose(recording).findings;
}

Table Follower::idle_lines(size_t most_rows) {
  const auto entry = journal_.open();
  if (!stacks_) return {};
  Tally<FrameId> times;
  for (const DeviceId device : entry.recording.devices.ids()) {
    for (const LineTotal& line : idle_.lines(entry.recording, *stacks_, device)) times.add(line.where, line.value);
  }
  std::vector<LineTotal> lines;
  for (const auto& [line, time] : times.ranked()) lines.push_back({line, time});
  return lines.empty() ? Table{} : idle_line_table(entry.recording, lines, most_rows);
}

}  // namespace gpuwhy::cli
