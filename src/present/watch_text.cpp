#include "present/watch_text.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "base/units.hpp"
#include "model/names.hpp"
#include "present/finding_text.hpp"

namespace gpuwhy {
namespace {

bool comes_before(const LiveProcess& one, const LiveProcess& other, ProcessOrder order) {
  if (one.ended != other.ended) return other.ended;
  switch (order) {
    case ProcessOrder::memory: return one.memory_bytes.value_or(-1) > other.memory_bytes.value_or(-1);
    case ProcessOrder::peak: return one.peak_bytes.value_or(-1) > other.peak_bytes.value_or(-1);
    case ProcessOrder::utilization: return one.utilization_pct.value_or(-1) > other.utilization_pct.value_or(-1);
    case ProcessOrder::gpu: return one.gpu < other.gpu;
    case ProcessOrder::user: return one.user.empty() != other.user.empty() ? other.user.empty() : one.user < other.user;
    case ProcessOrder::pid: return one.pid < other.pid;
  }
  return false;
}

std::string gpu_line(const LiveGpu& gpu) {
  if (gpu.lost) return "lost to the driver";
  const Sample& now = gpu.now;
  std::string line = fmt::format(
      "util {}  sm {}  tensor {}  memory {} of {}{}  power {}{}  temperature {}  clock {}  pcie in {} out {}",
      figure(now.utilization_pct, "%"), figure(now.sm_active_pct, "%"), figure(now.tensor_active_pct, "%"),
      bytes_figure(now.memory_used_bytes), bytes_figure(gpu.device.memory_bytes),
      gpu.device.shares_memory ? " shared with the host" : "", figure(now.power_w, " W"),
      now.power_limit_w ? " of " + figure(now.power_limit_w, " W") : "", figure(now.temperature_c, " C"),
      figure(now.sm_clock_mhz, " MHz"), rate_figure(now.pcie_rx_bytes_per_s), rate_figure(now.pcie_tx_bytes_per_s));
  if (gpu.nvlinks.active() > 0)
    line += fmt::format("  nvlink in {} out {}", rate_figure(now.nvlink_rx_bytes_per_s),
                        rate_figure(now.nvlink_tx_bytes_per_s));
  if (const std::string words = throttle_words(gpu); !words.empty()) line += "  throttled by " + words;
  if (!gpu.last_fault.empty()) line += "  last fault " + gpu.last_fault;
  return line;
}

void put_peaks(Page& page, const LiveMachine& machine, const WatchChoices& choices, Nanos peak_period) {
  constexpr size_t kMostRows = 16;
  std::vector<const LiveProcess*> processes = chosen_processes(machine, {.followed = choices.followed});
  std::ranges::stable_sort(processes, std::greater<>(),
                           [](const LiveProcess* process) { return process->peak_bytes.value_or(-1); });
  const bool exact = std::ranges::all_of(processes, &LiveProcess::peak_is_exact);
  for (size_t i = 0; i < machine.gpus.size(); ++i) {
    const LiveGpu& gpu = machine.gpus[i];
    const auto count = std::ranges::count(processes, i, &LiveProcess::gpu);
    if (count == 0) continue;
    page.paragraph("",
                   fmt::format("GPU {}: peak memory {}{}.", gpu.number, bytes_figure(gpu.peak_named_bytes),
                               !gpu.peak_named_bytes ? ", as the driver does not tell it here"
                               : count > 1           ? fmt::format(" for its {} processes at once (sampled)", count)
                               : exact               ? " (kept by the driver)"
                                                     : " (sampled)"),
                   Tone::strong);
  }
  Table table{{"GPU", "PID", "peak", "command"}};
  for (size_t i = 0; i < std::min(processes.size(), kMostRows); ++i) {
    const LiveProcess& process = *processes[i];
    table.push_back({machine.gpus[process.gpu].number, std::to_string(process.pid), bytes_figure(process.peak_bytes),
                     process.command});
  }
  page.table(table);
  page.paragraph(
      "",
      (exact ? "Each process's peak is the driver's own, since that process began. "
             : fmt::format("Memory was read every {} while watching, so a shorter or an earlier spike is missed. ",
                           format_time(static_cast<double>(peak_period)))) +
          "`gpuwhy run -- COMMAND` gives the exact peak of its allocations.",
      Tone::faint);
}

}  // namespace

std::string figure(Reading value, std::string_view unit) {
  return value ? fmt::format("{:.0f}{}", *value, unit) : "n/a";
}
std::string bytes_figure(Reading bytes) { return bytes ? format_bytes(*bytes) : "n/a"; }

std::string throttle_words(const LiveGpu& gpu) {
  std::string words;
  for (const std::string& reason : gpu.throttle_reasons())
    words.append(words.empty() ? "" : ", ").append(clock_reason_words(reason));
  return words;
}

std::vector<const LiveProcess*> chosen_processes(const LiveMachine& machine, const WatchChoices& choices) {
  constexpr Nanos kEndedStay = 60 * kSecond;
  std::vector<const LiveProcess*> chosen;
  for (const LiveProcess& process : machine.processes) {
    const bool wanted = choices.followed ? process.id != ProcessId::none
                                         : !process.ended || process.last_listed + kEndedStay > machine.time;
    if (wanted && (choices.user.empty() || process.user == choices.user)) chosen.push_back(&process);
  }
  std::ranges::stable_sort(chosen, [&](const LiveProcess* one, const LiveProcess* other) {
    return comes_before(*one, *other, choices.order);
  });
  return chosen;
}

std::string watch_lines(const LiveMachine& machine, const WatchChoices& choices, const std::string& stamp) {
  std::string text;
  for (const LiveGpu& gpu : machine.gpus) text += fmt::format("{}  GPU {}  {}\n", stamp, gpu.number, gpu_line(gpu));
  for (const LiveProcess* process : chosen_processes(machine, choices)) {
    if (process->ended) continue;
    const bool named = process->id != ProcessId::none;
    text += fmt::format("{}  GPU {}  pid {}  user {}  util {}  memory {}  peak {}  command {}\n", stamp,
                        machine.gpus[process->gpu].number, process->pid, named ? process->user : "n/a",
                        figure(process->utilization_pct, "%"), bytes_figure(process->memory_bytes),
                        bytes_figure(process->peak_bytes), named ? printable(process->command) : "n/a");
  }
  return text;
}

std::string followed_summary(const LiveMachine& machine, const WatchChoices& choices, const FollowedJob& job,
                             TextStyle style) {
  Page page(style);
  if (job.unlisted.empty()) {
    page.put(fmt::format("PID {} and its children", *choices.followed), Tone::strong).end_line();
    put_peaks(page, machine, choices, job.peak_period);
  } else {
    page.paragraph("", job.unlisted, Tone::bad);
    for (const LiveGpu& gpu : machine.gpus) {
      page.paragraph("",
                     fmt::format("GPU {}: peak memory {} of {} for all its processes (sampled).", gpu.number,
                                 bytes_figure(gpu.peak_memory_bytes), bytes_figure(gpu.device.memory_bytes)),
                     Tone::strong);
    }
  }
  page.skip_line();
  put_findings(page, job.findings, Detail::screen, [](const Finding&) { return ""; });
  if (!job.idle_lines.empty()) page.table(job.idle_lines);
  page.skip_line();
  for (const std::string& notice : machine.notices) page.paragraph("Note: ", notice, Tone::bad);
  return std::string(trim(page.text())) + "\n";
}

}  // namespace gpuwhy
