// A fake libnvidia-ml.so.1. Settings give its readings, or make its calls fail as real drivers' do.
//
// "power@2=..." holds for GPU 2 alone. A file named as FAKE_GPU_DIR with ".power" after it overrides the setting while
// programs run. A process's file may go on, after its bytes, with its GPU and the peak that accounting keeps.
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <utility>
#include <vector>

#include "fake.hpp"

struct nvmlDevice_st {
  unsigned index;
  int mig = -1;  ///< The place of a MIG instance.
};

struct nvmlGpmSample_st {
  uint64_t time;
};

struct nvmlEventSet_st {
  std::vector<nvmlDevice_t> devices;
  int64_t last_xid = 0;
};

namespace {

constexpr uint64_t kReservedBytes = 450ULL << 20U;
constexpr unsigned kPowerMw = 300'000;
constexpr int64_t kUnsupported = -NVML_ERROR_NOT_SUPPORTED;
constexpr unsigned kMostGpus = 16;
constexpr unsigned kMigPlaces = 7;
constexpr unsigned kFirstMigId = 0x80;

int64_t setting(nvmlDevice_t device, const std::string& name, int64_t usual) {
  if (int64_t value = 0; std::ifstream(fake::variable("FAKE_GPU_DIR") + "." + name) >> value) return value;
  return fake::setting(name + "@" + std::to_string(device->index), fake::setting(name, usual));
}

/// Gives the setting `name`, or `usual`. A negative setting is the error to return.
template <class Value>
nvmlReturn_t give(nvmlDevice_t device, Value* out, const char* name, int64_t usual) {
  const int64_t value = device != nullptr ? setting(device, name, usual) : fake::setting(name, usual);
  if (value < 0) return static_cast<nvmlReturn_t>(-value);
  *out = static_cast<Value>(value);
  return NVML_SUCCESS;
}

/// The setting `driver` is 5355403 for 535.54.03.
int64_t driver() { return fake::setting("driver", 58015904); }
int64_t driver_major() { return driver() / (driver() > 9'999'999 ? 100'000 : 10'000); }
int64_t driver_minor() { return driver() / 100 % (driver() > 9'999'999 ? 1000 : 100); }

/// The setting `mig` is a mask of the places that hold an instance. Only instances then tell their memory and
/// processes.
bool is_mig_parent(nvmlDevice_t device) { return device->mig < 0 && setting(device, "mig", 0) != 0; }

struct Process {
  nvmlProcessInfo_t info;
  uint64_t peak = 0;
  bool alive = false;
};

std::vector<Process> past_and_present(nvmlDevice_t device) {
  std::vector<Process> all;
  std::error_code ignored;
  for (const auto& file : std::filesystem::directory_iterator(fake::variable("FAKE_GPU_DIR"), ignored)) {
    Process process{{.pid = static_cast<unsigned>(std::stoul(file.path().filename()))}};
    int64_t gpu = fake::setting("first_visible", 0);
    std::ifstream(file.path()) >> process.info.usedGpuMemory >> gpu >> process.peak;
    process.alive = kill(static_cast<pid_t>(process.info.pid), 0) == 0 || errno == EPERM;
    process.info.pid += static_cast<unsigned>(fake::setting("pid_offset", 0));
    if (gpu == device->index && (device->mig < 0 || device->mig == fake::setting("mig_in_use", 0)))
      all.push_back(process);
  }
  std::ranges::sort(all, {}, [](const Process& process) { return process.info.pid; });
  return all;
}

std::vector<nvmlProcessInfo_t> processes(nvmlDevice_t device) {
  std::vector<nvmlProcessInfo_t> all;
  for (const Process& process : past_and_present(device)) {
    if (process.alive) all.push_back(process.info);
  }
  return all;
}

uint64_t used_bytes(nvmlDevice_t device) {
  uint64_t bytes = 0;
  for (const nvmlProcessInfo_t& process : processes(device)) bytes += process.usedGpuMemory;
  return bytes;
}

nvmlReturn_t list_processes(nvmlDevice_t device, unsigned* count, void* entries, size_t entry_size) {
  if (is_mig_parent(device)) return NVML_ERROR_NO_PERMISSION;
  std::vector<nvmlProcessInfo_t> all = processes(device);
  const bool fits = all.size() <= *count;
  *count = static_cast<unsigned>(all.size());
  if (!fits) return NVML_ERROR_INSUFFICIENT_SIZE;
  auto* out = static_cast<char*>(entries);
  for (nvmlProcessInfo_t& process : all) {
    if (fake::setting("process_memory_unknown", 0) != 0)
      process.usedGpuMemory = static_cast<unsigned long long>(NVML_VALUE_NOT_AVAILABLE);
    if (fake::setting("process_memory_zero", 0) != 0) process.usedGpuMemory = 0;
    process.gpuInstanceId = process.computeInstanceId = UINT32_MAX;
    std::memset(out, 0, entry_size);
    std::memcpy(out, &process, sizeof process);
    out += entry_size;
  }
  return NVML_SUCCESS;
}

/// A counter that grows by `per_second`, and stood far from 0 when the program started.
int64_t counter(int64_t per_second) {
  static const uint64_t since = fake::now();
  return (1LL << 36U) + (static_cast<int64_t>(fake::now() - since) / 1000 * (per_second / 1000) / 1000);
}

nvmlReturn_t check_link(nvmlDevice_t device, unsigned link) {
  const int64_t links = setting(device, "nvlinks", 0);
  return links == 0 ? NVML_ERROR_NOT_SUPPORTED : link < links ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
}

/// Negative for an error. The counters that NVLink has depend on its generation.
int64_t nvlink_field(nvmlDevice_t device, unsigned id, unsigned link) {
  if (const nvmlReturn_t result = check_link(device, link)) return -result;
  const int64_t version = setting(device, "nvlink_version", NVML_NVLINK_VERSION_4_0);
  const bool fifth = version >= NVML_NVLINK_VERSION_5_0;
  const int64_t tx = counter(setting(device, "nvlink_tx", 0));
  const int64_t rx = counter(setting(device, "nvlink_rx", 0));
  switch (id) {
    case NVML_FI_DEV_NVLINK_LINK_COUNT:
      return version > NVML_NVLINK_VERSION_1_0 ? setting(device, "nvlinks", 0) : kUnsupported;
    case NVML_FI_DEV_NVLINK_GET_SPEED: return version >= NVML_NVLINK_VERSION_4_0 ? 25'000 : kUnsupported;
    case NVML_FI_DEV_NVLINK_SPEED_MBPS_COMMON: return version > NVML_NVLINK_VERSION_1_0 ? 25'000 : 20'000;
    case NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX: return fifth ? kUnsupported : tx / 1024;
    case NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX: return fifth ? kUnsupported : rx / 1024;
    case NVML_FI_DEV_NVLINK_COUNT_XMIT_BYTES: return fifth ? tx : kUnsupported;
    case NVML_FI_DEV_NVLINK_COUNT_RCV_BYTES: return fifth ? rx : kUnsupported;
    case NVML_FI_DEV_NVLINK_ERROR_DL_CRC:
      return version == NVML_NVLINK_VERSION_4_0 ? setting(device, "nvlink_errors", 0) : kUnsupported;
    case NVML_FI_DEV_NVLINK_COUNT_RCV_ERRORS: return fifth ? setting(device, "nvlink_errors", 0) : kUnsupported;
    default: return kUnsupported;
  }
}

/// The throttled time has moved from field to field. The numbers that it does not have hold other metrics.
int64_t field(nvmlDevice_t device, unsigned id, unsigned scope) {
  if (id == NVML_FI_DEV_POWER_INSTANT) return setting(device, "instant_power", kUnsupported);
  if (id < 251 || id > 273) return nvlink_field(device, id, scope);
  const unsigned first = driver_major() < 575                                               ? 0
                         : std::pair(driver_major(), driver_minor()) < std::pair(580L, 82L) ? 251
                                                                                            : 269;
  return counter(id == first                          ? setting(device, "sw_thermal_ns_per_s", 0)
                 : id == first + 1 || id == first + 2 ? 0
                                                      : 900'000'000);
}

}  // namespace

nvmlReturn_t nvmlInit_v2() { return static_cast<nvmlReturn_t>(fake::setting("nvml_init", NVML_SUCCESS)); }
nvmlReturn_t nvmlInitWithFlags(unsigned) { return nvmlInit_v2(); }
nvmlReturn_t nvmlShutdown() { return NVML_SUCCESS; }

const char* nvmlErrorString(nvmlReturn_t result) {
  switch (result) {
    case NVML_ERROR_LIB_RM_VERSION_MISMATCH: return "Driver/library version mismatch";
    case NVML_ERROR_DRIVER_NOT_LOADED: return "Driver Not Loaded";
    case NVML_ERROR_GPU_IS_LOST: return "GPU is lost";
    default: return "Unknown Error";
  }
}

nvmlReturn_t nvmlSystemGetDriverVersion(char* text, unsigned size) {
  std::snprintf(text, size, "%ld.%ld.%02ld", driver_major(), driver_minor(), driver() % 100);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned* count) { return give(nullptr, count, "gpus", 1); }

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t* device) {
  static nvmlDevice_st devices[kMostGpus];
  if (index == fake::setting("lost_gpu", -1))
    return static_cast<nvmlReturn_t>(fake::setting("lost_with", NVML_ERROR_GPU_IS_LOST));
  devices[index].index = index;
  *device = &devices[index];
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char* text, unsigned size) {
  std::snprintf(text, size, "%s%s%s", fake::setting("garbled_name", 0) != 0 ? "\xF8\x95" : "", fake::kName,
                device->mig >= 0 ? " MIG 1g.10gb" : "");
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char* text, unsigned size) {
  const unsigned id =
      (device->mig >= 0 ? kFirstMigId + (8 * device->index) + device->mig : fake::kFirstId + device->index) * 0x0101;
  std::snprintf(text, size, "%s-%04x%04x-%04x-%04x-%04x-%04x%04x%04x", device->mig >= 0 ? "MIG" : "GPU", id, id, id, id,
                id, id, id, id);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t* pci) {
  *pci = {.bus = fake::kFirstId + device->index};
  std::snprintf(pci->busId, sizeof pci->busId, "00000000:%02X:00.0", pci->bus);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCudaComputeCapability(nvmlDevice_t device, int* major, int* minor) {
  *minor = 0;
  return give(device, major, "compute_major", 9);
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t* utilization) {
  while (fake::setting("nvml_hangs", 0) != 0) pause();
  if (setting(device, "mig", 0) != 0) return NVML_ERROR_NOT_SUPPORTED;
  utilization->memory = 10;
  return give(device, &utilization->gpu, "utilization", 20);
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t* memory) {
  if (is_mig_parent(device)) return NVML_ERROR_NO_PERMISSION;
  memory->used = used_bytes(device) + kReservedBytes;
  memory->free = fake::kMemoryBytes - memory->used;
  return give(device, &memory->total, "memory_total", fake::kMemoryBytes);
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t* memory) {
  if (memory->version != nvmlMemory_v2 || driver_major() < 510) return NVML_ERROR_FUNCTION_NOT_FOUND;
  if (is_mig_parent(device)) return NVML_ERROR_NO_PERMISSION;
  memory->reserved = kReservedBytes;
  memory->used = used_bytes(device);
  memory->free = fake::kMemoryBytes - memory->used - kReservedBytes;
  return give(device, &memory->total, "memory_total", fake::kMemoryBytes);
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned* mhz) {
  return type == NVML_CLOCK_MEM ? give(device, mhz, "memory_clock", 2619) : give(device, mhz, "sm_clock", 1980);
}

nvmlReturn_t nvmlDeviceGetMaxClockInfo(nvmlDevice_t device, nvmlClockType_t, unsigned* mhz) {
  return give(device, mhz, "max_clock", 1980);
}
nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t, unsigned* degrees) {
  return give(device, degrees, "temperature", 55);
}
nvmlReturn_t nvmlDeviceGetTemperatureThreshold(nvmlDevice_t device, nvmlTemperatureThresholds_t threshold,
                                               unsigned* degrees) {
  return threshold == NVML_TEMPERATURE_THRESHOLD_SHUTDOWN ? give(device, degrees, "shutdown_c", 92)
                                                          : give(device, degrees, "slowdown_c", 89);
}
nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned* mw) { return give(device, mw, "power", kPowerMw); }
nvmlReturn_t nvmlDeviceGetEnforcedPowerLimit(nvmlDevice_t device, unsigned* mw) {
  return give(device, mw, "power_limit", 700'000);
}
nvmlReturn_t nvmlDeviceGetPowerManagementDefaultLimit(nvmlDevice_t device, unsigned* mw) {
  return give(device, mw, "default_limit", 700'000);
}
nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t device, unsigned long long* mask) {
  return give(device, mask, "clock_reasons", 0);
}
nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t device, unsigned long long* mask) {
  return give(device, mask, "clock_reasons", 0);
}
nvmlReturn_t nvmlDeviceGetMaxPcieLinkGeneration(nvmlDevice_t device, unsigned* generation) {
  return give(device, generation, "max_pcie_generation", 5);
}
nvmlReturn_t nvmlDeviceGetCurrPcieLinkGeneration(nvmlDevice_t device, unsigned* generation) {
  return give(device, generation, "pcie_generation", 5);
}
nvmlReturn_t nvmlDeviceGetMaxPcieLinkWidth(nvmlDevice_t device, unsigned* width) {
  return give(device, width, "max_pcie_width", 16);
}
nvmlReturn_t nvmlDeviceGetCurrPcieLinkWidth(nvmlDevice_t device, unsigned* width) {
  return give(device, width, "pcie_width", 16);
}
nvmlReturn_t nvmlDeviceGetPcieThroughput(nvmlDevice_t device, nvmlPcieUtilCounter_t, unsigned* kib) {
  return give(device, kib, "pcie_kib", 2000);
}

nvmlReturn_t nvmlDeviceGetTotalEnergyConsumption(nvmlDevice_t device, unsigned long long* mj) {
  static const uint64_t since = fake::now();
  return give(device, mj, "energy", static_cast<int64_t>((fake::now() - since) / 1'000'000 * kPowerMw / 1000));
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v2(nvmlDevice_t device, unsigned* count,
                                                     nvmlProcessInfo_v2_t* entries) {
  return fake::setting("only_v3", 0) != 0 ? NVML_ERROR_FUNCTION_NOT_FOUND
                                          : list_processes(device, count, entries, sizeof *entries);
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned* count, nvmlProcessInfo_t* entries) {
  return list_processes(device, count, entries, driver_major() == 535 && driver_minor() < 104 ? 32 : sizeof *entries);
}

/// The first process has lately begun to work, and the others, being idle, are left out.
nvmlReturn_t nvmlDeviceGetProcessUtilization(nvmlDevice_t device, nvmlProcessUtilizationSample_t* entries,
                                             unsigned* count, unsigned long long since) {
  const std::vector<nvmlProcessInfo_t> all = processes(device);
  if (all.empty()) return NVML_ERROR_NOT_FOUND;
  if (std::exchange(*count, 1) == 0) return NVML_ERROR_INSUFFICIENT_SIZE;
  entries[0] = {.pid = all[0].pid + static_cast<unsigned>(fake::setting("utilization_pid_offset", 0)),
                .timeStamp = fake::now() / 1000};
  const nvmlReturn_t result = give(device, &entries[0].smUtil, "process_utilization", -NVML_ERROR_NOT_FOUND);
  if (since + 10'000'000 < entries[0].timeStamp) entries[0].smUtil /= 10;
  return result;
}

nvmlReturn_t nvmlDeviceGetAccountingMode(nvmlDevice_t device, nvmlEnableState_t* mode) {
  return give(device, mode, "accounting", 0);
}

nvmlReturn_t nvmlDeviceGetAccountingStats(nvmlDevice_t device, unsigned pid, nvmlAccountingStats_t* stats) {
  if (setting(device, "accounting", 0) == 0) return NVML_ERROR_NOT_SUPPORTED;
  for (const Process& process : past_and_present(device)) {
    if (process.info.pid != pid) continue;
    *stats = {.maxMemoryUsage = std::max<uint64_t>(process.peak, process.info.usedGpuMemory),
              .isRunning = process.alive};
    return NVML_SUCCESS;
  }
  return NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetMemoryAffinity(nvmlDevice_t device, unsigned, unsigned long* nodes, nvmlAffinityScope_t) {
  return give(device, nodes, "node_mask", kUnsupported);
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned* mode, unsigned* pending) {
  *mode = *pending = is_mig_parent(device) ? NVML_DEVICE_MIG_ENABLE : NVML_DEVICE_MIG_DISABLE;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t, unsigned* count) {
  return give(nullptr, count, "mig_places", kMigPlaces);
}

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned place, nvmlDevice_t* instance) {
  static nvmlDevice_st instances[kMostGpus][kMigPlaces];
  if (place >= kMigPlaces || (setting(device, "mig", 0) >> place & 1) == 0) return NVML_ERROR_NOT_FOUND;
  *instance = &(instances[device->index][place] = {device->index, static_cast<int>(place)});
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetGpuInstanceId(nvmlDevice_t device, unsigned* id) {
  *id = static_cast<unsigned>(device->mig + 7);
  return device->mig >= 0 ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int count, nvmlFieldValue_t* values) {
  for (nvmlFieldValue_t* value = values; value != values + count; ++value) {
    const int64_t number = field(device, value->fieldId, value->scopeId);
    value->nvmlReturn = static_cast<nvmlReturn_t>(std::max<int64_t>(-number, 0));
    // A narrow value leaves the rest of the union as it was.
    const bool narrow = number < 1 << 20;
    value->valueType = narrow ? NVML_VALUE_TYPE_UNSIGNED_INT : NVML_VALUE_TYPE_UNSIGNED_LONG_LONG;
    value->value.ullVal = static_cast<uint64_t>(number) | (narrow ? 0xBADULL << 32U : 0);
  }
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t device, unsigned link, nvmlEnableState_t* state) {
  *state = link < setting(device, "nvlinks_up", INT32_MAX) ? NVML_FEATURE_ENABLED : NVML_FEATURE_DISABLED;
  return check_link(device, link);
}

nvmlReturn_t nvmlDeviceGetNvLinkVersion(nvmlDevice_t device, unsigned link, unsigned* version) {
  give(device, version, "nvlink_version", NVML_NVLINK_VERSION_4_0);
  return check_link(device, link);
}

/// Links lead to switches with the setting `nvswitch`, and otherwise to the other GPU of a pair.
nvmlReturn_t nvmlDeviceGetNvLinkRemoteDeviceType(nvmlDevice_t device, unsigned link, nvmlIntNvLinkDeviceType_t* kind) {
  *kind = fake::setting("nvswitch", 0) != 0 ? NVML_NVLINK_DEVICE_TYPE_SWITCH : NVML_NVLINK_DEVICE_TYPE_GPU;
  return check_link(device, link);
}

nvmlReturn_t nvmlDeviceGetNvLinkRemotePciInfo_v2(nvmlDevice_t device, unsigned link, nvmlPciInfo_t* pci) {
  nvmlDevice_st peer{device->index ^ 1U};
  nvmlDeviceGetPciInfo_v3(&peer, pci);
  if (fake::setting("nvswitch", 0) != 0) *pci = {.domain = UINT32_MAX, .bus = 0xFF, .device = 0xFF};
  return check_link(device, link);
}

nvmlReturn_t nvmlDeviceGetNvLinkErrorCounter(nvmlDevice_t device, unsigned link, nvmlNvLinkErrorCounter_t kind,
                                             unsigned long long* count) {
  if (setting(device, "nvlink_version", NVML_NVLINK_VERSION_4_0) >= NVML_NVLINK_VERSION_4_0)
    return NVML_ERROR_NOT_SUPPORTED;
  *count = kind == NVML_NVLINK_ERROR_DL_REPLAY ? setting(device, "nvlink_errors", 0) : 0;
  return check_link(device, link);
}

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t* set) {
  *set = new nvmlEventSet_st;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlEventSetFree(nvmlEventSet_t set) {
  delete set;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t device, unsigned long long types, nvmlEventSet_t set) {
  if (types != nvmlEventTypeXidCriticalError) return NVML_ERROR_NOT_SUPPORTED;
  set->devices.insert(set->devices.begin(), device);
  return NVML_SUCCESS;
}

/// Each value of the setting `xid` is raised once, by the last GPU that has it.
nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t* event, unsigned) {
  for (nvmlDevice_t device : set->devices) {
    const int64_t xid = setting(device, "xid", 0);
    if (xid == 0 || std::exchange(set->last_xid, xid) == xid) continue;
    *event = {device, nvmlEventTypeXidCriticalError, 0, UINT32_MAX, UINT32_MAX};
    return give(device, &event->eventData, "xid", 0);
  }
  return NVML_ERROR_TIMEOUT;
}

nvmlReturn_t nvmlGpmMigSampleGet(nvmlDevice_t device, unsigned, nvmlGpmSample_t sample) {
  return nvmlGpmSampleGet(device, sample);
}

nvmlReturn_t nvmlGpmQueryDeviceSupport(nvmlDevice_t device, nvmlGpmSupport_t* support) {
  return give(device, &support->isSupportedDevice, "gpm", 1);
}

nvmlReturn_t nvmlGpmSampleAlloc(nvmlGpmSample_t* sample) {
  *sample = new nvmlGpmSample_st{};
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmSampleFree(nvmlGpmSample_t sample) {
  delete sample;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmSampleGet(nvmlDevice_t, nvmlGpmSample_t sample) {
  sample->time = fake::now();
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmMetricsGet(nvmlGpmMetricsGet_t* get) {
  if (get->version != NVML_GPM_METRICS_GET_VERSION) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
  const bool too_close = get->sample2->time - get->sample1->time <= 100'000'000;
  for (unsigned i = 0; i < get->numMetrics; ++i) {
    // Metric n reads 5n, unless a setting says otherwise; from samples too close together, a false 0.
    nvmlGpmMetric_t& metric = get->metrics[i];
    metric.nvmlReturn =
        give(nullptr, &metric.value, ("gpm" + std::to_string(metric.metricId)).c_str(), 5L * metric.metricId);
    if (too_close) metric.value = 0;
  }
  return NVML_SUCCESS;
}
