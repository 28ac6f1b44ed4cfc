#include "record/untraced.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "sample/procfs.hpp"

namespace gpuwhy {

std::optional<std::string> environment_obstacle(pid_t pid, const std::vector<std::string>& needed) {
  const auto text = read_file(proc_path(pid, "environ"));
  // It also reads as empty once the process has ended, and a process that retitles itself fills it with zeros.
  if (!text || process_arguments(pid).empty() || contains(*text, {"\0\0", 2})) return std::nullopt;
  const auto entries = split(*text, {"\0", 1});
  for (const std::string& wanted : needed) {
    const std::string name = wanted.substr(0, wanted.find('='));
    const auto found = std::ranges::find_if(entries, [&](auto entry) { return entry.starts_with(name + "="); });
    if (found == entries.end())
      return fmt::format("was started without {}. Put `gpuwhy run` inside whatever clears the environment", name);
    if (*found != wanted)
      return fmt::format("was started with another {}, as under a profiler. Record it without that tool", name);
  }
  return std::nullopt;
}

void explain_untraced(Recording& recording, const TracerTally& tracers,
                      const std::map<ProcessId, std::string>& obstacles) {
  constexpr size_t kLongestCommand = 60;
  std::vector<ProcessId> on_gpu;
  ProcessId suspect{};  // A process's opening of the GPU is only polled for.
  for (const ProcessId id : recording.processes.ids()) {
    if (tracers.processes.contains(id)) continue;
    // With no obstacle, it may only have inherited a traced parent's descriptors.
    if (recording.processes[id].opened_gpu && (obstacles.contains(id) || tracers.processes.empty()))
      on_gpu.push_back(id);
    if (obstacles.contains(id) && !tracers.saw_work && suspect == ProcessId::none) suspect = id;
  }
  const ProcessId named = on_gpu.empty() ? suspect : on_gpu.front();
  if (named == ProcessId::none) return;
  const Process& process = recording.processes[named];
  const auto obstacle = obstacles.find(named);
  const std::string why = obstacle != obstacles.end()
                              ? obstacle->second
                              : "opened the GPU, but its tracer never answered, as when a program changes "
                                "CUDA_INJECTION64_PATH before CUDA starts";
  recording.add_notice(fmt::format("No trace of process {} ({}): it {}.", process.pid,
                                   shorten(printable(recording.text(process.command)), kLongestCommand), why));
  recording.add_loss(LossKind::untraced_processes,
                     on_gpu.empty() ? Reading() : Reading(static_cast<double>(on_gpu.size())));
}

}  // namespace gpuwhy
