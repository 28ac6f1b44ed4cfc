#include "sample/nvlink.hpp"

#include <utility>

namespace gpuwhy {
namespace {

/// States and errors take several calls for each link, and rarely change.
constexpr Nanos kHealthPeriod = 10 * kSecond;
constexpr Nanos kUnconnectedPeriod = 60 * kSecond;

/// The header's own limit grows from release to release.
constexpr unsigned kMostLinks = 256;

Reading generation_of(Reading enumerator) {
  constexpr double kGenerations[] = {1, 2, 2.2, 3, 3.1, 4, 5, 6};
  if (!(*enumerator >= 1 && *enumerator <= std::size(kGenerations))) return {};
  return kGenerations[static_cast<size_t>(*enumerator) - 1];
}

Reading sum_of_known(const std::vector<Reading>& readings) {
  Reading sum;
  for (const Reading reading : readings) {
    if (reading) sum = sum.value_or(0) + *reading;
  }
  return sum;
}

}  // namespace

NvLinks::NvLinks(Nvml& nvml, nvmlDevice_t device) : nvml_(nvml), device_(device) {
  count_ = nvml.field(device, NVML_FI_DEV_NVLINK_LINK_COUNT);
  if (!count_ || *count_ > kMostLinks) {
    nvmlEnableState_t state{};
    nvmlReturn_t result = NVML_SUCCESS;
    unsigned link = 0;
    while (link < kMostLinks && (result = NVML_CALL(nvml, nvmlDeviceGetNvLinkState, device, link, &state)) == 0) ++link;
    const bool ran_out = result == NVML_ERROR_NOT_SUPPORTED || result == NVML_ERROR_INVALID_ARGUMENT;
    count_ = ran_out ? Reading(link) : Reading();
  }
  links_.resize(static_cast<size_t>(count_.value_or(0)));
}

Reading NvLinks::is_active(unsigned link) {
  const Reading state = NVML_READ(nvml_, nvmlEnableState_t, 1, nvmlDeviceGetNvLinkState, device_, link);
  return state ? Reading(*state == static_cast<int>(NVML_FEATURE_ENABLED) ? 1 : 0) : Reading();
}

NvLinkDescription NvLinks::describe(unsigned number) {
  constexpr double kMegabyte = 1e6;
  NvLinkDescription description;
  NvLink& link = description.link;
  link.generation = generation_of(NVML_READ(nvml_, unsigned, 1, nvmlDeviceGetNvLinkVersion, device_, number));
  Reading speed = nvml_.field(device_, NVML_FI_DEV_NVLINK_GET_SPEED, number);
  if (speed.value_or(0) == 0) speed = nvml_.field(device_, NVML_FI_DEV_NVLINK_SPEED_MBPS_COMMON);
  if (speed.value_or(0) > 0) link.max_bytes_per_s = *speed * kMegabyte;

  nvmlIntNvLinkDeviceType_t kind = NVML_NVLINK_DEVICE_TYPE_UNKNOWN;
  NVML_CALL(nvml_, nvmlDeviceGetNvLinkRemoteDeviceType, device_, number, &kind);
  link.peer_kind = kind == NVML_NVLINK_DEVICE_TYPE_GPU      ? PeerKind::gpu
                   : kind == NVML_NVLINK_DEVICE_TYPE_SWITCH ? PeerKind::nvswitch
                   : kind == NVML_NVLINK_DEVICE_TYPE_IBMNPU ? PeerKind::cpu
                                                            : PeerKind::unknown;
  // A switch that is not on this host's PCI bus has an address of all ones.
  constexpr unsigned kLastBus = 0xFF;
  if (nvmlPciInfo_t pci{}; NVML_CALL(nvml_, nvmlDeviceGetNvLinkRemotePciInfo_v2, device_, number, &pci) == 0 &&
                           pci.bus <= kLastBus && pci.domain != UINT32_MAX) {
    description.peer_pci_bus = pci_bus_name(pci.domain, pci.bus, pci.device);
  }
  return description;
}

std::vector<NvLinkDescription> NvLinks::describe_new(Nanos now) {
  std::vector<NvLinkDescription> fresh;
  for (unsigned number = 0; number < links_.size(); ++number) {
    if (std::exchange(links_[number].described, true)) continue;
    NvLink& link = fresh.emplace_back(links_[number].latest.active == 1 ? describe(number) : NvLinkDescription{}).link;
    link.time = now;
    link.number = number;
  }
  return fresh;
}

/// Each generation has counters of its own. One that a GPU lacks can spoil a batch, so they are asked for apart.
Reading NvLinks::errors(unsigned link) {
  const std::vector<Nvml::Field> hopper{{NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY, link},
                                        {NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY, link},
                                        {NVML_FI_DEV_NVLINK_ERROR_DL_CRC, link}};
  const std::vector<Nvml::Field> blackwell{{NVML_FI_DEV_NVLINK_COUNT_RCV_ERRORS, link},
                                           {NVML_FI_DEV_NVLINK_COUNT_XMIT_DISCARDS, link},
                                           {NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS, link}};
  for (const auto& fields : {hopper, blackwell}) {
    if (const Reading sum = sum_of_known(nvml_.fields(device_, fields))) return sum;
  }
  std::vector<Reading> older(NVML_NVLINK_ERROR_COUNT);
  for (size_t counter = 0; counter < older.size(); ++counter) {
    older[counter] = NVML_READ(nvml_, unsigned long long, 1, nvmlDeviceGetNvLinkErrorCounter, device_, link,
                               static_cast<nvmlNvLinkErrorCounter_t>(counter));
  }
  return sum_of_known(older);
}

void NvLinks::read_traffic(std::span<NvLinkSample> active) {
  constexpr double kKibibyte = 1024;
  const auto read_fields = [&](unsigned tx, unsigned rx, double scale) {
    std::vector<Nvml::Field> fields;
    for (const NvLinkSample& link : active) fields.insert(fields.end(), {{tx, link.number}, {rx, link.number}});
    const std::vector<Reading> values = nvml_.fields(device_, fields);
    for (size_t i = 0; i < active.size(); ++i) {
      active[i].tx_bytes = *values[2 * i] * scale;
      active[i].rx_bytes = *values[(2 * i) + 1] * scale;
    }
    return sum_of_known(values).known();
  };
  // The two sets of counters began at different times, so a GPU keeps to the one that first answered.
  const bool settled = std::ranges::any_of(links_, [](const Link& link) { return link.latest.tx_bytes.known(); });
  if (!counts_bytes_ &&
      (read_fields(NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX, NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX, kKibibyte) || settled))
    return;
  counts_bytes_ |= read_fields(NVML_FI_DEV_NVLINK_COUNT_XMIT_BYTES, NVML_FI_DEV_NVLINK_COUNT_RCV_BYTES, 1);
}

std::vector<NvLinkSample> NvLinks::read(Sample& sample, bool last) {
  const bool health_due = last || sample.time >= health_due_;
  std::vector<NvLinkSample> rows;
  for (unsigned number = 0; number < links_.size(); ++number) {
    NvLinkSample row{.time = sample.time, .number = number, .active = links_[number].latest.active};
    if (health_due) row.active = is_active(number);
    if (health_due && row.active == 1) row.errors = errors(number);
    if (health_due || row.active == 1) rows.push_back(row);
  }
  const auto down = std::ranges::stable_partition(rows, [](const NvLinkSample& row) { return row.active == 1; });
  const bool connected = down.begin() != rows.begin();
  if (connected) read_traffic({rows.begin(), down.begin()});
  if (health_due) health_due_ = sample.time + (connected ? kHealthPeriod : kUnconnectedPeriod);

  std::vector<Reading> sent;
  std::vector<Reading> received;
  for (const NvLinkSample& row : rows) {
    Link& link = links_[row.number];
    const NvLinkSample before = std::exchange(link.latest, row);
    if (row.active == 1 && before.active != 1) link.described = false;
    const auto rate = [&](double bytes) {  // Someone else may reset a counter.
      return bytes >= 0 ? Reading(std::round(bytes * kSecond / static_cast<double>(row.time - before.time)))
                        : Reading();
    };
    sent.push_back(rate(*row.tx_bytes - *before.tx_bytes));
    received.push_back(rate(*row.rx_bytes - *before.rx_bytes));
  }
  sample.nvlink_tx_bytes_per_s = sum_of_known(sent);
  sample.nvlink_rx_bytes_per_s = sum_of_known(received);
  return rows;
}

}  // namespace gpuwhy
