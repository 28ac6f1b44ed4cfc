#include "analyze/links.hpp"

#include <set>
#include <tuple>

#include "analyze/kernel_names.hpp"
#include "analyze/nvlink.hpp"
#include "analyze/statistics.hpp"
#include "analyze/thresholds.hpp"
#include "base/text.hpp"

namespace gpuwhy {
namespace {

bool is_large_host_copy(const Operation& operation) {
  return operation.crosses_link() && *operation.bytes >= limits::kLinkBoundBytes && operation.duration() > 0;
}

std::vector<PeerTotal> peer_copies(const Recording& recording, DeviceId device) {
  std::map<DeviceId, PeerTotal> by_peer;
  for (const Operation& copy : recording.operations) {
    if (copy.direction != Direction::peer || (copy.device != device && copy.peer != device)) continue;
    const DeviceId peer = copy.device == device ? copy.peer : copy.device;
    PeerTotal& total = by_peer.try_emplace(peer, PeerTotal{.peer = peer, .bytes = 0}).first->second;
    total = {peer, total.count + 1, total.total_ns + copy.duration(), *total.bytes + *copy.bytes};
  }
  std::vector<PeerTotal> totals;
  totals.reserve(by_peer.size());
  for (const auto& [peer, total] : by_peer) totals.push_back(total);
  std::ranges::stable_sort(totals, std::greater<>(), &PeerTotal::total_ns);
  return totals;
}

std::vector<CopySpread> copy_spreads(const Recording& recording, DeviceId device) {
  std::map<std::tuple<Direction, MemoryKind, double>, std::vector<double>> rates;
  for (const Operation& copy : recording.operations) {
    if (copy.device == device && is_large_host_copy(copy))
      rates[{copy.direction, host_memory_of(copy), *copy.bytes}].push_back(
          ratio(*copy.bytes * kSecond, copy.duration()));
  }
  std::vector<CopySpread> spreads;
  for (const auto& [kind, all] : rates) {
    if (all.size() < limits::kFewestSamples) continue;
    const auto& [direction, memory, bytes] = kind;
    spreads.push_back({direction, memory, bytes, all.size(), quantile(all, 0.05), median(all), quantile(all, 0.95)});
  }
  std::ranges::stable_sort(spreads, std::greater<>(), [](const CopySpread& spread) {
    return spread.bytes * static_cast<double>(spread.count) / spread.median_bytes_per_s;
  });
  return spreads;
}

/// Utilization describes the time before a sample, so the link may have slowed again by then: the best reading counts.
void add_pcie_under_load(const Recording& recording, const SampleIndex& index, DeviceId device, LinkReport& report) {
  IntervalSet working;
  for (const Operation& operation : recording.operations) {
    if (operation.device == device) working.append(when(operation));
  }
  size_t loaded = 0;
  double generation = 0;
  double width = 0;
  for (const Sample* row : index.samples[device]) {
    const Sample& sample = *row;
    if (!sample.pcie_generation || !sample.pcie_width) continue;
    generation = std::max(generation, *sample.pcie_generation);
    width = std::max(width, *sample.pcie_width);
    loaded += *sample.utilization_pct >= limits::kLoadedPct || working.contains(sample.time) ? 1 : 0;
  }
  const Device& gpu = recording.devices[device];
  const bool at_its_best = generation >= *gpu.max_pcie_generation && width >= *gpu.max_pcie_width;
  if (loaded < limits::kFewestLoadedReadings && !at_its_best) return;
  report.pcie_generation = generation;
  report.pcie_width = width;
}

void add_placement(const Recording& recording, const CallIndex& calls, DeviceId device, LinkReport& report) {
  const Reading near = recording.devices[device].numa_node;
  if (!near || recording.placements.empty()) return;
  const CopyPlaces places(recording, device);
  Tally<bool> threads;
  std::set<ProcessId> copiers;
  for (const Operation& copy : recording.operations) {
    if (copy.device != device || !copy.crosses_link() || !copy.bytes) continue;
    copiers.insert(copy.process);
    const Index call = calls.launch_of(copy);
    if (const auto far = call != kNoIndex ? places.is_far(recording.calls[call]) : std::nullopt)
      threads.add(*far, *copy.bytes);
  }
  Tally<bool> memory;
  for (const Placement& row : recording.placements) {
    if (row.pinned_bytes && copiers.contains(row.process)) memory.add(row.node != *near, *row.pinned_bytes);
  }
  if (!threads.empty()) report.far_thread_share = threads.share(true);
  if (!memory.empty()) report.far_memory_share = memory.share(true);
}

/// Only what happened while the counters were being read can be missing from them.
bool is_bypassed(const Recording& recording, const CallIndex& calls, DeviceId device, const NvLinkMeter& meter) {
  const PeerTraffic traffic(recording, calls, device);
  double copied = 0;
  size_t collectives = 0;
  for (const Operation& operation : recording.operations) {
    if (operation.device != device || !meter.measured().contains(operation.start) ||
        !meter.measured().contains(operation.end))
      continue;
    const PeerTraffic::Kind kind = traffic.kind(operation);
    if (kind == PeerTraffic::Kind::collective) ++collectives;
    if (kind != PeerTraffic::Kind::none) copied += operation.bytes.value_or(0);
  }
  const double carried = *meter.tx_bytes() + *meter.rx_bytes();
  return (copied >= limits::kLinkBoundBytes * limits::kRecurring && carried < copied * limits::kBypassed) ||
         (collectives >= limits::kRecurring && carried == 0);
}

}  // namespace

bool joined_by_nvlink(const Recording& recording, DeviceId one, DeviceId other) {
  const auto has_link = [&](DeviceId device, auto is_right) {
    return std::ranges::any_of(recording.nvlinks,
                               [&](const NvLink& link) { return link.device == device && is_right(link); });
  };
  const auto to_switch = [](const NvLink& link) { return link.peer_kind == PeerKind::nvswitch; };
  return one != other && recording.devices[one].host == recording.devices[other].host &&
         (has_link(one, [&](const NvLink& link) { return link.peer == other; }) ||
          (has_link(one, to_switch) && has_link(other, to_switch)));
}

PeerTraffic::PeerTraffic(const Recording& recording, const CallIndex& calls, DeviceId device)
    : recording_(recording), calls_(calls) {
  for (const DeviceId other : recording.devices.ids()) {
    if (joined_by_nvlink(recording, device, other)) joined_.insert(other);
  }
  // A staged copy and a collective do not name their other end, but it shows the same on its own GPU.
  for (const Operation& operation : recording.operations) {
    if (!joined_.contains(operation.device)) continue;
    peer_stages_ = peer_stages_ || is_staged(operation);
    peer_collects_ = peer_collects_ || collects(operation);
  }
}

bool PeerTraffic::is_staged(const Operation& operation) const {
  const Index call = operation.crosses_link() ? calls_.launch_of(operation) : kNoIndex;
  return call != kNoIndex && contains(recording_.text(recording_.calls[call].name), "Peer");
}

bool PeerTraffic::collects(const Operation& operation) const {
  const auto [known, added] = collectives_.try_emplace(operation.name);
  if (added) known->second = is_collective(recording_.text(operation.name));
  return known->second;
}

PeerTraffic::Kind PeerTraffic::kind(const Operation& operation) const {
  if (operation.direction == Direction::peer) return joined_.contains(operation.peer) ? Kind::direct : Kind::none;
  if (peer_stages_ && is_staged(operation)) return Kind::staged;
  return peer_collects_ && collects(operation) ? Kind::collective : Kind::none;
}

CopyPlaces::CopyPlaces(const Recording& recording, DeviceId device) : near_(recording.devices[device].numa_node) {
  for (const Placement& row : recording.placements) {
    if (row.thread != 0 && near_) threads_[{row.process, row.thread}].push_back(&row);
  }
}

std::optional<bool> CopyPlaces::is_far(const Call& call) const {
  const auto thread = threads_.find({call.process, call.thread});
  if (thread == threads_.end()) return std::nullopt;
  const auto& rows = thread->second;
  auto nearest = std::ranges::lower_bound(rows, call.start, {}, &Placement::time);
  if (nearest == rows.end() ||
      (nearest != rows.begin() && call.start - nearest[-1]->time < (*nearest)->time - call.start))
    --nearest;
  return (*nearest)->node != *near_;
}

LinkReport summarize_links(const Recording& recording, const SampleIndex& index, const CallIndex& calls,
                           DeviceId device) {
  NvLinkMeter meter;
  meter.add(recording, device);
  LinkReport report{.nvlink_use = meter.use(recording.devices[device]),
                    .nvlink_answer = meter.answer(recording.devices[device]),
                    .peer_copies = peer_copies(recording, device),
                    .copy_spreads = copy_spreads(recording, device)};
  for (const auto& [number, link] : meter.links()) report.nvlinks.push_back(link.total);
  if (meter.tx_bytes() && is_bypassed(recording, calls, device, meter)) {
    report.nvlink_use = NvLinkUse::bypassed;
    report.nvlink_answer += " Traffic between GPUs that it joins crosses PCIe instead.";
  }
  add_pcie_under_load(recording, index, device, report);
  add_placement(recording, calls, device, report);
  return report;
}

}  // namespace gpuwhy
