#include "analyze/account/links.hpp"

#include "analyze/thresholds.hpp"
#include "base/text.hpp"

namespace gpuwhy {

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

PeerTraffic::PeerTraffic(const Segment& segment, DeviceId device) : segment_(segment), recording_(segment.recording) {
  const Recording& recording = recording_;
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
  const Index call = operation.crosses_link() ? segment_.calls.launch_of(operation) : kNoIndex;
  return call != kNoIndex && contains(recording_.text(recording_.calls[call].name), "Peer");
}

bool PeerTraffic::collects(const Operation& operation) const {
  return segment_.kernels->is_collective(recording_, operation.name);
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

void LinkAccount::add_copies(const Segment& segment) {
  const CopyPlaces places(segment.recording, device_);
  for (const Operation* row : segment.own_copies) {
    const Operation& copy = *row;
    if (copy.direction == Direction::peer && (copy.device == device_ || copy.peer == device_)) {
      const DeviceId peer = copy.device == device_ ? copy.peer : copy.device;
      PeerTotal& total = peers_.try_emplace(peer, PeerTotal{.peer = peer, .bytes = 0}).first->second;
      total = {peer, total.count + 1, total.total_ns + copy.duration(), *total.bytes + *copy.bytes};
    }
    if (copy.device != device_ || !copy.crosses_link() || !copy.bytes) continue;
    if (*copy.bytes >= limits::kLinkBoundBytes && copy.duration() > 0)
      rates_[{copy.direction, host_memory_of(copy), *copy.bytes}].add(rate_of(copy));
    copiers_.insert(copy.process);
    const Index call = segment.recording.placements.empty() ? kNoIndex : segment.calls.launch_of(copy);
    if (const auto far = call != kNoIndex ? places.is_far(segment.recording.calls[call]) : std::nullopt)
      far_threads_.add(*far, *copy.bytes);
  }
}

/// Only what happened while the counters were being read can be missing from them.
void LinkAccount::add_peer_traffic(const Timeline& timeline) {
  const PeerTraffic traffic(timeline.segment, device_);
  for (const Work& item : timeline.work) {
    if (!timeline.owns(item) || !meter_.measured().contains(item->start) || !meter_.measured().contains(item->end))
      continue;
    const PeerTraffic::Kind kind = traffic.kind(*item.operation);
    if (kind == PeerTraffic::Kind::collective) ++collectives_;
    if (kind != PeerTraffic::Kind::none) peer_bytes_ += item->bytes.value_or(0);
  }
}

void LinkAccount::add(const Segment& segment, const Timeline* timeline) {
  meter_.add(segment.recording, device_, segment.own);
  add_copies(segment);
  if (timeline != nullptr && meter_.tx_bytes()) add_peer_traffic(*timeline);
  // Utilization describes the time before a sample, so the link may have slowed again by then: the best reading counts.
  for (const Sample* sample : segment.samples[device_]) {
    if (!sample->pcie_generation || !sample->pcie_width || !segment.own.contains(sample->time)) continue;
    generation_ = std::max(generation_, *sample->pcie_generation);
    width_ = std::max(width_, *sample->pcie_width);
    if (*sample->utilization_pct >= limits::kLoadedPct ||
        (timeline != nullptr && timeline->busy.contains(sample->time)))
      ++loaded_;
  }
  const Reading near = segment.recording.devices[device_].numa_node;
  for (const Placement& row : segment.owned(segment.recording.placements)) {
    if (near && row.pinned_bytes) far_memory_[row.process].add(row.node != *near, *row.pinned_bytes);
  }
}

LinkReport LinkAccount::report(const Device& gpu) const {
  LinkReport report{.nvlink_use = meter_.use(gpu),
                    .nvlink_answer = meter_.answer(gpu),
                    .peer_copies = largest_first(values_of(peers_), &PeerTotal::total_ns)};
  for (const auto& [number, link] : meter_.links()) report.nvlinks.push_back(link.total);
  const double carried = *meter_.tx_bytes() + *meter_.rx_bytes();
  if ((peer_bytes_ >= limits::kLinkBoundBytes * limits::kRecurring && carried < peer_bytes_ * limits::kBypassed) ||
      (collectives_ >= limits::kRecurring && carried == 0)) {
    report.nvlink_use = NvLinkUse::bypassed;
    report.nvlink_answer.emplace_back("nvlink.bypassed");
  }

  for (const auto& [kind, rates] : rates_) {
    if (rates.count() < limits::kFewestSamples) continue;
    const auto& [direction, memory, bytes] = kind;
    report.copy_spreads.push_back({direction, memory, bytes, rates.count(), rates.quantile(0.05).mean(),
                                   rates.median().mean(), rates.quantile(0.95).mean()});
  }
  report.copy_spreads = largest_first(std::move(report.copy_spreads), [](const CopySpread& spread) {
    return spread.bytes * static_cast<double>(spread.count) / spread.median_bytes_per_s;
  });

  if (loaded_ >= limits::kFewestLoadedReadings ||
      (generation_ >= *gpu.max_pcie_generation && width_ >= *gpu.max_pcie_width)) {
    report.pcie_generation = generation_;
    report.pcie_width = width_;
  }
  Tally<bool> memory;
  for (const auto& [process, own] : far_memory_) {
    if (copiers_.contains(process)) memory.merge(own);
  }
  if (!far_threads_.empty()) report.far_thread_share = far_threads_.share(true);
  if (!memory.empty()) report.far_memory_share = memory.share(true);
  return report;
}

}  // namespace gpuwhy
