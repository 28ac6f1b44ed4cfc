#include "sample/procfs.hpp"

#include <dirent.h>
#include <fmt/core.h>
#include <sched.h>
#include <unistd.h>

#include <map>
#include <memory>
#include <utility>

#include "base/text.hpp"

namespace gpuwhy {
namespace {

std::optional<std::vector<int>> numbered_entries(const std::string& folder) {
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(folder.c_str()), closedir);
  if (!listing) return std::nullopt;
  std::vector<int> numbers;
  while (const dirent* entry = readdir(listing.get())) {
    if (const auto number = parse_integer<int>(entry->d_name)) numbers.push_back(*number);
  }
  return numbers;
}

Reading number_at(const std::vector<std::string_view>& words, size_t index) {
  const auto number = index < words.size() ? parse_integer<int64_t>(words[index]) : std::nullopt;
  return number ? Reading(static_cast<double>(*number)) : Reading();
}

Reading quota_in(const std::string& folder, bool unified) {
  const std::string text = unified ? read_file(folder + "/cpu.max").value_or("")
                                   : read_file(folder + "/cpu.cfs_quota_us").value_or("") + " " +
                                         read_file(folder + "/cpu.cfs_period_us").value_or("");
  const auto words = split(text, " \n");
  const double cores = *number_at(words, 0) / *number_at(words, 1);
  return cores > 0 && std::isfinite(cores) ? Reading(cores) : Reading();
}

std::string task_path(pid_t pid, ThreadId thread, const char* file) {
  return thread == 0 ? proc_path(pid, file) : proc_path(pid, fmt::format("task/{}/{}", thread, file));
}

}  // namespace

std::string proc_path(pid_t pid, std::string_view below) { return fmt::format("/proc/{}/{}", pid, below); }

std::string_view ProcFile::read() {
  buffer_.resize(1024);
  const ssize_t got = fd_ ? pread(fd_.get(), buffer_.data(), buffer_.size(), 0) : 0;
  return {buffer_.data(), got > 0 ? static_cast<size_t>(got) : 0};
}

std::optional<ProcessStatus> parse_status(std::string_view stat_file) {
  // The name, in parentheses, may hold anything. The fields after it are numbered from 3 in proc(5).
  const size_t name_end = stat_file.rfind(')');
  if (name_end == std::string_view::npos) return std::nullopt;
  const auto words = split(stat_file.substr(name_end + 1), " \n");
  if (words.size() < 26) return std::nullopt;
  const auto field = [&](size_t number) { return parse_integer<uint64_t>(words[number - 3]).value_or(0); };
  const auto cpu = words.size() > 39 - 3 ? parse_integer<int>(words[39 - 3]) : std::nullopt;
  constexpr uint64_t kForkedWithNoExec = 0x40;  // PF_FORKNOEXEC, in linux/sched.h
  return ProcessStatus{words[0][0], static_cast<pid_t>(field(4)),       field(14), field(15), field(22), field(28),
                       cpu,         (field(9) & kForkedWithNoExec) != 0};
}

std::optional<ProcessStatus> process_status(pid_t pid) {
  return parse_status(read_file(proc_path(pid, "stat")).value_or(""));
}

std::vector<pid_t> all_pids() { return numbered_entries("/proc").value_or(std::vector<pid_t>{}); }

std::vector<pid_t> family_of(pid_t root) {
  std::multimap<pid_t, pid_t> children;
  for (const pid_t pid : all_pids()) {
    if (const auto status = process_status(pid); status && status->state != 'Z') children.emplace(status->parent, pid);
  }
  std::vector<pid_t> family{root};
  for (size_t i = 0; i < family.size(); ++i) {
    while (const auto child = children.extract(family[i])) family.push_back(child.mapped());
  }
  return family;
}

std::vector<ThreadId> threads_of(pid_t pid) {
  const std::vector<int> ids = numbered_entries(proc_path(pid, "task")).value_or(std::vector<int>{});
  return {ids.begin(), ids.end()};
}

std::string status_field(pid_t pid, std::string_view name) {
  const std::string text = read_file(proc_path(pid, "status")).value_or("");
  for (const std::string_view line : split(text, "\n")) {
    if (line.starts_with(name) && line.substr(name.size()).starts_with(':'))
      return std::string(trim(line.substr(name.size() + 1)));
  }
  return {};
}

std::vector<std::string> process_arguments(pid_t pid) {
  const std::string text = read_file(proc_path(pid, "cmdline")).value_or("");
  const auto words = split(text, {"\0", 1});
  return {words.begin(), words.end()};
}

std::optional<bool> holds_gpu(pid_t pid) {
  const auto descriptors = numbered_entries(proc_path(pid, "fd"));
  if (!descriptors) return std::nullopt;
  // NVML alone opens /dev/nvidiactl and /dev/nvidia0; /dev/dxg is WSL's.
  for (const int fd : *descriptors) {
    const auto target = read_link(proc_path(pid, fmt::format("fd/{}", fd)));
    if (!target && errno == EACCES) return std::nullopt;
    if (contains(target.value_or(""), "/dev/nvidia-uvm") || target == "/dev/dxg") return true;
  }
  return false;
}

// They have names such as "cuda-EvtHandlr" and "cuda00001400006".
bool is_drivers_thread(pid_t pid, ThreadId thread) {
  const std::string name = read_file(task_path(pid, thread, "comm")).value_or("");
  return !std::cmp_equal(thread, pid) && starts_with_any(name, {"cuda-", "cuda0"});
}

std::optional<bool> has_started_cuda(pid_t pid) {
  const std::optional<bool> holds = holds_gpu(pid);
  const ProcessStatus status = process_status(pid).value_or(ProcessStatus{});
  if (holds != true || !status.only_forked || holds_gpu(status.parent) != true) return holds;
  return std::ranges::any_of(threads_of(pid), [&](ThreadId thread) { return is_drivers_thread(pid, thread); });
}

Reading cpus_allowed(pid_t pid) {
  cpu_set_t cpus{};
  return sched_getaffinity(pid, sizeof cpus, &cpus) == 0 ? Reading(CPU_COUNT(&cpus)) : Reading();
}

Reading cpu_quota(std::string_view cgroup_file, const std::string& mount) {
  Reading tightest;
  for (const std::string_view line : split(cgroup_file, "\n")) {
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string_view::npos) continue;
    const std::string_view controllers = line.substr(first + 1, second - first - 1);
    const auto names = split(controllers, ",");
    if (!controllers.empty() && std::ranges::find(names, "cpu") == names.end()) continue;
    // A container sees its own group at the mount's top, whatever the path says, so go all the way up.
    for (std::string_view path = line.substr(second + 1);; path = path.substr(0, path.rfind('/'))) {
      const Reading quota = quota_in(fmt::format("{}/{}{}", mount, controllers, path), controllers.empty());
      if (quota && (!tightest || *quota < *tightest)) tightest = quota;
      if (!contains(path, "/")) break;
    }
  }
  return tightest;
}

UsageMeter::UsageMeter(pid_t pid, ThreadId thread)
    : thread_(thread),
      stat_(task_path(pid, thread, "stat")),
      schedule_(task_path(pid, thread, "schedstat")),
      io_(task_path(pid, thread, "io")) {}

std::optional<Usage> UsageMeter::read(Nanos now) {
  static const double tick_us = 1e6 / static_cast<double>(sysconf(_SC_CLK_TCK));
  const auto status = parse_status(stat_.read());
  if (!status) return std::nullopt;
  const auto schedule = split(schedule_.read(), " \n");
  const auto io = split(io_.read(), " \n");
  const bool scheduled = number_at(schedule, 2).value_or(0) > 0;  // All zeros: the kernel does not keep them.

  Usage totals{.end = now, .thread = thread_};
  totals.system_us = static_cast<double>(status->system_ticks) * tick_us;
  totals.cpu_us = *totals.system_us + (static_cast<double>(status->user_ticks) * tick_us);
  // A process's schedstat is only its main thread's.
  if (scheduled && thread_ != 0) totals.cpu_us = std::floor(*number_at(schedule, 0) / 1000);
  if (scheduled) totals.queued_us = std::floor(*number_at(schedule, 1) / 1000);
  totals.read_bytes = number_at(io, 1);
  totals.written_bytes = number_at(io, 3);

  const auto before = std::exchange(totals_, totals);
  if (!before) return std::nullopt;
  totals.start = before->end;
  for (Reading Usage::* column :
       {&Usage::cpu_us, &Usage::system_us, &Usage::queued_us, &Usage::read_bytes, &Usage::written_bytes}) {
    totals.*column = *(totals.*column) - *((*before).*column);
  }
  return totals;
}

}  // namespace gpuwhy
