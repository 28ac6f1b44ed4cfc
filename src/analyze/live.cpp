#include "analyze/live.hpp"

#include <fmt/core.h>

#include <numeric>
#include <utility>

#include "analyze/statistics.hpp"
#include "model/names.hpp"

namespace gpuwhy {
namespace {

/// More than any terminal is wide.
constexpr size_t kHistoryLength = 600;
constexpr size_t kMostEnded = 256;
constexpr size_t kMostNotices = 32;

/// A process's utilization is read every few seconds, and the driver says nothing of an idle one.
constexpr Nanos kUtilizationLife = 4 * kSecond;

void raise(Reading& peak, Reading value) { peak = std::fmax(*peak, *value); }

}  // namespace

std::vector<std::string> LiveGpu::throttle_reasons() const {
  std::vector<std::string> names =
      clock_reason_names(static_cast<uint64_t>(now.clock_reasons.value_or(0)) & ~kHarmlessClockReasons);
  std::ranges::stable_partition(
      names, [](const std::string& each) { return each.ends_with("thermal") || each.ends_with("brake"); });
  return names;
}

void LiveMachine::add_gpus(const Recording& recording) {
  if (!gpus.empty()) return;  // They all come before the first sample.
  std::vector<DeviceId> ids = recording.devices.ids();
  std::ranges::stable_sort(ids, {}, [&](DeviceId id) { return recording.devices[id].index; });
  for (const DeviceId id : ids) {
    const Device& device = recording.devices[id];
    const std::string label = device_label(device);
    host = recording.text(device.host);
    positions_[id] = gpus.size();
    gpus.push_back(
        {id, device, label.substr(label.rfind(' ') + 1), recording.text(device.name), recording.text(device.uuid)});
  }
  driver = recording.fact(FactKey::driver_version).value_or("");
  reports_xids = recording.fact(FactKey::driver_xids).has_value();
}

void LiveMachine::add_sample(const Sample& sample) {
  LiveGpu& gpu = gpus[positions_.at(sample.device)];
  gpu.throttle.add(sample, true,
                   [&](const std::string& reason, Interval held) { gpu.throttled_ns[reason] += held.length(); });
  const Sample before = std::exchange(gpu.now, sample);
  const bool answers = sample.memory_used_bytes || sample.sm_clock_mhz || sample.utilization_pct;
  for (const Metric& metric : gpu_metrics()) {
    if (answers && metric.occasional && !(sample.*metric.column)) gpu.now.*metric.column = before.*metric.column;
  }
  gpu.lost &= !answers;
  raise(gpu.peak_memory_bytes, sample.memory_used_bytes);
  if (const Reading busy = sample.utilization_pct ? sample.utilization_pct : sample.sm_active_pct)
    busy_since_[positions_.at(sample.device)].push_back(*busy / 100);
  time = std::max(time, sample.time);
}

LiveProcess& LiveMachine::process_for(const ProcessSample& sample) {
  const size_t gpu = positions_.at(sample.device);
  const auto known = std::ranges::find_if(processes, [&](const LiveProcess& process) {
    // A PID that has left may come back as another process.
    const bool same = !process.ended || (sample.process != ProcessId::none && sample.process == process.id);
    return process.gpu == gpu && process.pid == sample.driver_pid && same;
  });
  return known != processes.end() ? *known : processes.emplace_back(LiveProcess{.gpu = gpu, .pid = sample.driver_pid});
}

void LiveMachine::add_processes(const Recording& recording) {
  std::map<std::pair<size_t, Nanos>, double> together;
  for (const ProcessSample& sample : recording.process_samples) {
    LiveProcess& process = process_for(sample);
    if (sample.process != ProcessId::none && sample.process != process.id) {
      process.id = sample.process;
      process.user = recording.text(recording.processes[process.id].user);
      process.command = recording.text(recording.processes[process.id].command);
    }
    process.memory_bytes = sample.memory_bytes;
    raise(process.peak_bytes, sample.memory_bytes);
    raise(process.peak_bytes, sample.peak_memory_bytes);
    process.peak_is_exact |= sample.peak_memory_bytes.known();
    if (sample.utilization_pct)
      std::tie(process.utilization_pct, process.utilization_time) = std::pair(sample.utilization_pct, sample.time);
    process.last_listed = sample.time;
    process.ended = false;
    if (process.id == ProcessId::none) continue;
    LiveGpu& gpu = gpus[process.gpu];
    raise(gpu.peak_named_bytes, process.peak_bytes);
    if (sample.memory_bytes) raise(gpu.peak_named_bytes, together[{process.gpu, sample.time}] += *sample.memory_bytes);
  }
}

void LiveMachine::settle_processes() {
  std::vector<size_t> present(gpus.size());
  for (LiveProcess& process : processes) {
    process.ended = process.last_listed < gpus[process.gpu].now.time;
    present[process.gpu] += process.ended ? 0 : 1;
  }
  for (LiveProcess& process : processes) {
    const Sample& now = gpus[process.gpu].now;
    if (process.ended) {
      process.memory_bytes = process.utilization_pct = {};
    } else if (present[process.gpu] == 1 || now.utilization_pct == 0) {
      process.utilization_pct = now.utilization_pct;
      process.utilization_time = 0;
    } else if (process.utilization_time + kUtilizationLife < now.time) {
      process.utilization_pct = {};
    }
  }
  while (processes.size() > std::reduce(present.begin(), present.end()) + kMostEnded)
    processes.erase(std::ranges::min_element(
        processes, {}, [](const LiveProcess& each) { return std::pair(!each.ended, each.last_listed); }));
}

void LiveMachine::add(const Recording& recording) {
  add_gpus(recording);
  for (const Sample& sample : recording.samples) add_sample(sample);
  for (LiveGpu& gpu : gpus) gpu.nvlinks.add(recording, gpu.id);
  for (const NvLink& link : recording.nvlinks)
    gpus[positions_.at(link.device)].nvlink_peers[link.number] = peer_label(recording, link);
  for (const DeviceEvent& event : recording.device_events) {
    LiveGpu& gpu = gpus[positions_.at(event.device)];
    gpu.last_fault = event_label(event);
    gpu.lost |= event.kind == DeviceEventKind::lost;
    if (event.kind == DeviceEventKind::xid) ++gpu.xids[event.code ? fmt::format("{:.0f}", *event.code) : "unknown"];
  }
  add_processes(recording);
  settle_processes();
  for (const Notice& notice : recording.notices) {
    const std::string& text = recording.text(notice.text);
    if (notices.size() < kMostNotices && std::ranges::find(notices, text) == notices.end()) notices.push_back(text);
  }
}

void LiveMachine::extend_histories() {
  for (size_t i = 0; i < gpus.size(); ++i) {
    LiveGpu& gpu = gpus[i];
    const std::vector<double> busy = std::exchange(busy_since_[i], {});
    gpu.busy_history.push_back(busy.empty() ? Reading() : ratio(std::reduce(busy.begin(), busy.end()), busy.size()));
    gpu.memory_history.emplace_back(*gpu.now.memory_used_bytes / *gpu.device.memory_bytes);
    if (gpu.busy_history.size() <= kHistoryLength) continue;
    gpu.busy_history.pop_front();
    gpu.memory_history.pop_front();
  }
}

}  // namespace gpuwhy
