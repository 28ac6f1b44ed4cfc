#include "sample/gpu_processes.hpp"

#include <cstring>
#include <utility>

#include "base/os.hpp"

namespace gpuwhy {
namespace {

using ListProcesses = decltype(nvmlDeviceGetComputeRunningProcesses_v2);

/// The _v2 calls come first because _v3 changed its entries' size for a while, under the same name.
constexpr std::pair<const char*, const char*> kLists[] = {
    {"nvmlDeviceGetComputeRunningProcesses_v2", "nvmlDeviceGetComputeRunningProcesses_v3"},
    {"nvmlDeviceGetGraphicsRunningProcesses_v2", "nvmlDeviceGetGraphicsRunningProcesses_v3"},
    {"nvmlDeviceGetMPSComputeRunningProcesses_v2", "nvmlDeviceGetMPSComputeRunningProcesses_v3"}};

/// What drivers from 535 until 535.104 write for each process, against the header's 24 bytes.
constexpr size_t kWideEntry = 32;

bool is_listed(const std::vector<ProcessSample>& processes, uint32_t pid) {
  return std::ranges::find(processes, pid, &ProcessSample::driver_pid) != processes.end();
}

}  // namespace

GpuProcesses::GpuProcesses(Nvml& nvml, nvmlDevice_t device)
    : nvml_(nvml),
      device_(device),
      accounting_(NVML_READ(nvml, nvmlEnableState_t, 1, nvmlDeviceGetAccountingMode, device) == 1),
      may_widen_entries_(nvml.is_at_least(535, 0) && !nvml.is_at_least(535, 104)) {}

std::vector<nvmlProcessInfo_t> GpuProcesses::entries(const char* name, const char* fallback) {
  constexpr unsigned kMostProcesses = 1U << 16U;
  for (unsigned room = 64; room <= kMostProcesses; room *= 4) {
    std::vector<nvmlProcessInfo_t> all(2UL * room);  // Twice what is declared, for wide entries.
    unsigned count = room;
    nvmlReturn_t result = nvml_.call<ListProcesses>(name, device_, &count, all.data());
    if (result == NVML_ERROR_FUNCTION_NOT_FOUND)
      result = nvml_.call<ListProcesses>(fallback, device_, &count, all.data());
    if (result == NVML_ERROR_INSUFFICIENT_SIZE) continue;
    answers_ |= result == NVML_SUCCESS;
    count = result == NVML_SUCCESS ? std::min(count, room) : 0;
    // Where the second PID belongs, a wide entry has its protected memory: whole MiB, which no list of PIDs goes on
    // with.
    constexpr unsigned kMebibyte = 1U << 20U;
    const bool wide = may_widen_entries_ && count > 1 && all[1].pid % kMebibyte == 0;
    for (size_t i = 1; wide && i < count; ++i)
      std::memmove(&all[i], reinterpret_cast<const char*>(all.data()) + (i * kWideEntry), sizeof all[i]);
    all.resize(count);
    return all;
  }
  return {};
}

std::vector<ProcessSample> GpuProcesses::list(Nanos now, bool every_list) {
  std::vector<ProcessSample> processes;
  for (size_t i = 0; i < std::size(kLists); ++i) {
    if (!every_list && !list_in_use_[i]) continue;
    const std::vector<nvmlProcessInfo_t> listed = entries(kLists[i].first, kLists[i].second);
    if (every_list) list_in_use_[i] = !listed.empty();
    for (const nvmlProcessInfo_t& entry : listed) {
      if (is_listed(processes, entry.pid) || entry.pid == 0 || entry.pid > INT32_MAX) continue;
      // A listed process has a context, so 0 bytes is the driver not knowing.
      const Reading memory = entry.usedGpuMemory > 0 ? reading(NVML_SUCCESS, entry.usedGpuMemory) : Reading();
      processes.push_back({.time = now, .driver_pid = entry.pid, .memory_bytes = memory});
    }
  }
  return processes;
}

std::vector<ProcessSample> GpuProcesses::sample(Nanos now, bool last, Nanos utilization_period) {
  std::vector<ProcessSample> processes = list(now, true);
  if (now >= utilization_due_ && processes.size() > 1) {
    utilization_due_ = now + utilization_period;
    add_utilization(processes);
  }
  if (!accounting_) return processes;

  const bool due = now >= peaks_due_;
  if (due) peaks_due_ = now + kSlowPeriod;
  for (ProcessSample& process : processes) {
    if (due || last) process.peak_memory_bytes = accounted_peak(process.driver_pid);
  }
  // The driver remembers a process that has ended, and its last moments may hold the peak.
  for (const ProcessSample& old : std::exchange(before_, processes)) {
    const Reading peak = is_listed(processes, old.driver_pid) ? Reading() : accounted_peak(old.driver_pid);
    if (peak) processes.push_back({.time = now, .driver_pid = old.driver_pid, .peak_memory_bytes = peak});
  }
  return processes;
}

Reading GpuProcesses::accounted_peak(uint32_t pid) {
  nvmlAccountingStats_t stats{};
  const nvmlReturn_t result = NVML_CALL(nvml_, nvmlDeviceGetAccountingStats, device_, pid, &stats);
  return stats.maxMemoryUsage > 0 ? reading(result, stats.maxMemoryUsage) : Reading();
}

void GpuProcesses::add_utilization(std::vector<ProcessSample>& processes) {
  // The driver averages over all that it has kept since the given time, so ask for the last second alone.
  utilization_seen_ = std::max<unsigned long long>(utilization_seen_, (wall_clock_ns() - kSecond) / kMicrosecond);
  std::vector<nvmlProcessUtilizationSample_t> entries(1024);
  auto count = static_cast<unsigned>(entries.size());
  if (NVML_CALL(nvml_, nvmlDeviceGetProcessUtilization, device_, entries.data(), &count, utilization_seen_) != 0)
    return;
  entries.resize(std::min<size_t>(count, entries.size()));
  // Idle processes are left out. That means 0 only if this call numbers processes as the list does.
  const bool same_numbers = !entries.empty() && std::ranges::all_of(entries, [&](const auto& entry) {
    return is_listed(processes, entry.pid);
  });
  for (ProcessSample& process : processes) {
    if (same_numbers) process.utilization_pct = 0;
    for (const nvmlProcessUtilizationSample_t& entry : entries) {
      utilization_seen_ = std::max(utilization_seen_, entry.timeStamp);
      if (entry.pid == process.driver_pid) process.utilization_pct = reading(NVML_SUCCESS, entry.smUtil);
    }
  }
}

}  // namespace gpuwhy
