#include <fmt/core.h>

#include "analyze/causes/causes.hpp"
#include "analyze/hardware.hpp"
#include "analyze/links.hpp"
#include "base/units.hpp"
#include "model/names.hpp"

namespace gpuwhy::causes {
namespace {

constexpr const char* kNcclAdvice =
    "Unset NCCL_P2P_DISABLE and NCCL_P2P_LEVEL, and let each process see all the GPUs. NCCL_DEBUG=INFO shows the route "
    "that NCCL takes.";

/// A finding with its sentences, where PCIe ran below its ability under load.
Verdict poorly_trained(const Device& gpu, const LinkReport& links, Finding finding) {
  const Reading trained = pcie_capacity(links.pcie_generation, links.pcie_width);
  const Reading able = pcie_capacity(gpu.max_pcie_generation, gpu.max_pcie_width);
  if (!(*trained < *able)) return std::nullopt;
  // Copies that outrun the link take another way, as on Grace, or the link is a virtual machine's fiction.
  if (std::ranges::any_of(links.copy_spreads,
                          [&](const CopySpread& copies) { return copies.median_bytes_per_s > *trained; }))
    return std::nullopt;
  finding.headline = "The PCIe link runs below its ability.";
  finding.evidence = fmt::format(
      "Under load it runs at generation {:.0f} x{:.0f} ({}), and could at {:.0f} x{:.0f} ({}).", *links.pcie_generation,
      *links.pcie_width, format_rate(*trained), *gpu.max_pcie_generation, *gpu.max_pcie_width, format_rate(*able));
  finding.advice = *links.pcie_width < *gpu.max_pcie_width
                       ? "Move the card to a slot that has all its lanes, or reseat it and its riser."
                       : "Set the slot's generation to automatic in the firmware, and check the riser.";
  return finding;
}

Verdict slow_pcie(const Evidence& evidence) {
  Verdict finding = poorly_trained(evidence.device(), evidence.links, evidence.finding(Cause::slow_link));
  if (!finding) return std::nullopt;
  const double trained = *pcie_capacity(evidence.links.pcie_generation, evidence.links.pcie_width);
  const double able = *pcie_capacity(evidence.device().max_pcie_generation, evidence.device().max_pcie_width);
  const auto waste = evidence.waste(Cause::slow_link, [&](Index i) -> std::optional<Nanos> {
    const Operation& copy = evidence.operation(i);
    if (!copy.crosses_link() || !(*copy.bytes >= limits::kLinkBoundBytes)) return std::nullopt;
    const double rate = ratio(*copy.bytes * kSecond, copy.duration());
    if (rate < trained * limits::kLinkBound) return std::nullopt;
    const double faster =
        copy.pageable() ? std::min(rate * able / trained, limits::kPageableBytesPerSecond) : rate * able / trained;
    return static_cast<Nanos>(*copy.bytes / faster * kSecond);
  });
  // It is a fault of the machine, and worth a note even where this program does not feel it.
  if (!waste || waste->finding.saving < limits::kNote) return finding;
  Finding felt = *poorly_trained(evidence.device(), evidence.links, waste->finding);
  felt.evidence += fmt::format(" Copies that fill it take {} of the time.", format_share(waste->share));
  return felt;
}

Verdict bypassed_nvlink(const Evidence& evidence) {
  if (evidence.links.nvlink_use != NvLinkUse::bypassed) return std::nullopt;
  const CallIndex calls(evidence.recording);
  const PeerTraffic traffic(evidence.recording, calls, evidence.timeline.device);
  // Links to one peer all carry its traffic; behind switches, every link does.
  Tally<DeviceId> capacity;
  for (const NvLinkReport& link : evidence.links.nvlinks) {
    if (link.active == true && link.link.max_bytes_per_s) capacity.add(link.link.peer, *link.link.max_bytes_per_s);
  }
  const double rate = capacity.empty() ? 0 : capacity.ranked().back().second * limits::kLinkEfficiency;
  auto waste = evidence.waste(Cause::slow_link, [&](Index i) -> std::optional<Nanos> {
    const Operation& work = evidence.operation(i);
    if (traffic.kind(work) == PeerTraffic::Kind::none) return std::nullopt;
    return work.bytes && rate > 0 ? static_cast<Nanos>(*work.bytes / rate * kSecond) : work.duration();
  });
  if (!waste) return std::nullopt;

  const Operation& work = evidence.operation(waste->typical);
  const PeerTraffic::Kind kind = traffic.kind(work);
  Finding& finding = waste->finding;
  finding.headline = "Traffic between GPUs crosses PCIe, though NVLink joins them.";
  if (kind == PeerTraffic::Kind::collective) {
    // A collective's time is also its wait for the other ranks, so its bytes and its saving are unknown.
    finding.saving.reset();
    finding.evidence =
        fmt::format("Collectives take {} of the time, and NVLink's counters do not move.", format_share(waste->share));
    finding.advice = kNcclAdvice;
    return finding;
  }
  finding.evidence = fmt::format(
      "Peer copies of {} move at {}{} and take {} of the time, and NVLink's counters do not show them.",
      format_bytes(work.bytes.value_or(0)), format_rate(ratio(work.bytes.value_or(0) * kSecond, work.duration())),
      kind == PeerTraffic::Kind::staged ? " through the host" : "", format_share(waste->share));
  if (rate > 0) finding.evidence += fmt::format(" Over NVLink, {} is assumed.", format_rate(rate));
  if (rate == 0) finding.saving.reset();
  finding.advice = kind == PeerTraffic::Kind::staged
                       ? "Call cudaDeviceEnablePeerAccess on each GPU for the other, before the copies."
                       : "See why the driver avoids NVLink: nvidia-smi topo -p2p n";
  return finding;
}

bool fills_pcie_both_ways(const SampleSummary& samples) {
  return *samples.pcie_tx_bytes_per_s.mean >= limits::kHeavyPcie &&
         *samples.pcie_rx_bytes_per_s.mean >= limits::kHeavyPcie;
}

}  // namespace

Verdict slow_link(const Evidence& evidence) {
  Verdict nvlink = bypassed_nvlink(evidence);
  Verdict pcie = slow_pcie(evidence);
  return nvlink && (!pcie || nvlink->saving >= pcie->saving) ? nvlink : pcie;
}

Verdict slow_link_untraced(const SampleEvidence& evidence) {
  const DeviceReport& report = evidence.report;
  const Recording& recording = evidence.recording;
  if (report.trace) return std::nullopt;
  Finding finding{.cause = Cause::slow_link, .device = report.device};
  if (Verdict pcie = poorly_trained(recording.devices[report.device], report.links, finding)) return pcie;
  if (report.links.nvlink_use != NvLinkUse::unused || !fills_pcie_both_ways(report.samples)) return std::nullopt;
  for (const DeviceId peer : recording.devices.ids()) {
    if (!joined_by_nvlink(recording, report.device, peer) ||
        !fills_pcie_both_ways(summarize_samples(recording, evidence.index, peer)))
      continue;
    finding.headline = "NVLink is unused while PCIe is busy.";
    finding.evidence = fmt::format(
        "PCIe carries {} out and {} in, and is busy both ways on {} too. Only a trace can tell whether that is traffic "
        "between them.",
        format_rate(*report.samples.pcie_tx_bytes_per_s.mean), format_rate(*report.samples.pcie_rx_bytes_per_s.mean),
        device_label(recording.devices[peer]));
    finding.advice = kNcclAdvice;
    return finding;
  }
  return std::nullopt;
}

}  // namespace gpuwhy::causes
