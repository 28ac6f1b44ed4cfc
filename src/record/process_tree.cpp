#include "record/process_tree.hpp"

#include <unistd.h>

#include "record/command_line.hpp"
#include "record/untraced.hpp"

namespace gpuwhy {

ProcessId ProcessTree::identify(pid_t pid) {
  const std::scoped_lock lock(mutex_);
  return identify_locked(pid, process_status(pid).value_or(ProcessStatus{})).id;
}

ProcessId ProcessTree::find(pid_t pid) {
  const std::scoped_lock lock(mutex_);
  const auto member = members_.find(pid);
  return member != members_.end() ? member->second.id : ProcessId::none;
}

ProcessTree::Known& ProcessTree::identify_locked(pid_t pid, const ProcessStatus& status) {
  Known& known = members_[pid];
  // The stack's address reads 0 in the middle of exec and of exit.
  if (known.stack_start == 0) known.stack_start = status.stack_start;
  const bool replaced = known.id != ProcessId::none && status.stack_start != 0 &&
                        (status.stack_start != known.stack_start || status.start_ticks != known.start_ticks);
  const bool fresh = known.id == ProcessId::none || replaced;
  if (replaced) end(known);
  if (fresh) {
    const auto parent = members_.find(status.parent);
    Process process{.pid = pid,
                    .parent = parent != members_.end() ? parent->second.id : ProcessId::none,
                    .start = monotonic_ns(),
                    .cpus_allowed = cpus_allowed(pid),
                    .cpu_quota = cpu_quota(read_file(proc_path(pid, "cgroup")).value_or(""))};
    auto entry = journal_.open();
    process.host = entry.string(host_name());
    known = {entry.recording.processes.add(process), status.start_ticks, status.stack_start};
  }
  if (!known.examined) examine(pid, known);
  return known;
}

// In the middle of exec, a process shows neither its command nor its environment.
void ProcessTree::examine(pid_t pid, Known& known) {
  const std::string command = recorded_command(process_arguments(pid), pid, keep_arguments_);
  if (command.empty()) return;
  known.examined = true;
  if (auto obstacle = needed_.empty() ? std::nullopt : environment_obstacle(pid, needed_))
    obstacles_[known.id] = std::move(*obstacle);
  auto entry = journal_.open();
  entry.recording.processes.edit(known.id).command = entry.string(command);
}

std::map<ProcessId, std::string> ProcessTree::obstacles() {
  const std::scoped_lock lock(mutex_);
  return obstacles_;
}

void ProcessTree::adopt_descendants() {
  // Only a PID that is new since the last scan costs a read.
  std::set<pid_t> strangers;
  std::map<pid_t, ProcessStatus> newcomers;
  for (const pid_t pid : all_pids()) {
    if (members_.contains(pid)) continue;
    strangers.insert(pid);
    const auto status = non_members_.contains(pid) || pid == getpid() ? std::nullopt : process_status(pid);
    if (status && status->state != 'Z') newcomers[pid] = *status;
  }
  for (size_t adopted = 1; adopted > 0;) {
    adopted = std::erase_if(newcomers, [&](const auto& newcomer) {
      if (!members_.contains(newcomer.second.parent)) return false;
      identify_locked(newcomer.first, newcomer.second);
      strangers.erase(newcomer.first);
      return true;
    });
  }
  non_members_ = std::move(strangers);
}

std::vector<ProcessTree::Member> ProcessTree::scan() {
  const std::scoped_lock lock(mutex_);
  adopt_descendants();
  std::vector<Member> living;
  for (auto member = members_.begin(); member != members_.end();) {
    const pid_t pid = member->first;
    const auto status = process_status(pid);
    if (!status || status->state == 'Z' || status->start_ticks != member->second.start_ticks) {
      end(member->second);
      member = members_.erase(member);
      continue;
    }
    Known& known = identify_locked(pid, *status);
    if (!known.opened_gpu && holds_gpu(pid).value_or(false)) {
      known.opened_gpu = journal_.open().recording.processes.edit(known.id).opened_gpu = true;
    }
    // Programs and their launchers pin themselves after they have started.
    if (const Reading cpus = known.opened_gpu ? cpus_allowed(pid) : Reading()) {
      auto entry = journal_.open();
      if (entry.recording.processes[known.id].cpus_allowed != cpus)
        entry.recording.processes.edit(known.id).cpus_allowed = cpus;
    }
    living.push_back({pid, known.id});
    ++member;
  }
  return living;
}

void ProcessTree::remove(pid_t pid) {
  const std::scoped_lock lock(mutex_);
  if (const auto member = members_.extract(pid)) end(member.mapped());
}

void ProcessTree::end(const Known& known) { journal_.open().recording.processes.edit(known.id).end = monotonic_ns(); }

}  // namespace gpuwhy
