#include "analyze/account/links.hpp"
#include "analyze/causes/blame.hpp"
#include "analyze/hardware.hpp"
#include "model/names.hpp"

namespace gpuwhy::causes {
namespace {

/// What PCIe carries, and could, where it ran below its ability under load.
std::optional<std::pair<double, double>> degraded_pcie(const Device& gpu, const LinkReport& links) {
  const double trained = *pcie_capacity(links.pcie_generation, links.pcie_width);
  const double able = *pcie_capacity(gpu.max_pcie_generation, gpu.max_pcie_width);
  // Copies that outrun the link take another way, as on Grace, or the link is a virtual machine's fiction.
  const auto outruns = [&](const CopySpread& copies) { return copies.median_bytes_per_s > trained; };
  return trained < able && std::ranges::none_of(links.copy_spreads, outruns) ? std::optional(std::pair(trained, able))
                                                                             : std::nullopt;
}

/// Links to one peer all carry its traffic; behind switches, every link does.
Reading nvlink_rate(const LinkReport& links) {
  Tally<DeviceId> capacity;
  for (const NvLinkReport& link : links.nvlinks) {
    if (link.active == true && *link.link.max_bytes_per_s > 0) capacity.add(link.link.peer, *link.link.max_bytes_per_s);
  }
  return capacity.empty() ? Reading() : capacity.ranked().back().second * limits::kLinkEfficiency;
}

bool fills_pcie_both_ways(const SampleSummary& samples) {
  return *samples.pcie_tx_bytes_per_s.mean >= limits::kHeavyPcie &&
         *samples.pcie_rx_bytes_per_s.mean >= limits::kHeavyPcie;
}

class SlowLink final : public Detector {
  void add(const Evidence& evidence) override {
    const LinkReport& links = evidence.so_far.links;
    if (const auto pcie = degraded_pcie(evidence.device(), links)) {
      pcie_.add(evidence, evidence.timeline.copies, [&](Index i) -> std::optional<Nanos> {
        const Operation& copy = evidence.operation(i);
        if (!copy.crosses_link() || !(*copy.bytes >= limits::kLinkBoundBytes) ||
            rate_of(copy) < pcie->first * limits::kLinkBound)
          return std::nullopt;
        const double faster = rate_of(copy) * pcie->second / pcie->first;
        return static_cast<Nanos>(
            *copy.bytes / (copy.pageable() ? std::min(faster, limits::kPageableBytesPerSecond) : faster) * kSecond);
      });
    }
    if (links.nvlink_use != NvLinkUse::bypassed) return;
    const PeerTraffic traffic(evidence.timeline.segment, evidence.timeline.device);
    const Reading rate = nvlink_rate(links);
    nvlink_.add(evidence, evidence.timeline.by_start, [&](Index i) -> std::optional<Nanos> {
      const Operation& work = evidence.operation(i);
      if (traffic.kind(work) == PeerTraffic::Kind::none) return std::nullopt;
      return work.bytes && rate ? static_cast<Nanos>(*work.bytes / *rate * kSecond) : work.duration();
    });
  }

  std::optional<Finding> slow_pcie(const Accounts& accounts) const {
    const Device& gpu = accounts.device();
    const LinkReport& links = accounts.report.links;
    const auto pcie = degraded_pcie(gpu, links);
    if (!pcie) return std::nullopt;
    Statement evidence = Statement("slow-link.pcie")
                             .number("generation", links.pcie_generation)
                             .number("width", links.pcie_width)
                             .rate("rate", pcie->first);
    evidence.number("best_generation", gpu.max_pcie_generation)
        .number("best_width", gpu.max_pcie_width)
        .rate("best_rate", pcie->second);
    const Remedy remedy(*links.pcie_width < *gpu.max_pcie_width ? "move-card" : "set-pcie-generation");
    if (ratio(pcie_.saved, accounts.trace().replayed_ns) >= limits::kNote)
      return accounts.finding(pcie_, evidence.share("share", pcie_.share(accounts)), remedy);
    // It is a fault of the machine, and worth a note even where this program does not feel it.
    return accounts.finding(evidence, remedy);
  }

  std::optional<Finding> bypassed_nvlink(const Accounts& accounts) const {
    if (accounts.report.links.nvlink_use != NvLinkUse::bypassed || !nvlink_.matters(accounts)) return std::nullopt;
    const Operation& work = nvlink_.typical();
    const Reading rate = nvlink_rate(accounts.report.links);
    Statement evidence = Statement("slow-link.nvlink").share("share", nvlink_.share(accounts));
    if (!computes(work))
      evidence.bytes("size", work.bytes.value_or(0))
          .rate("rate", work.bytes ? rate_of(work) : 0)
          .flag("staged", work.crosses_link())
          .rate("assumed_rate", rate);
    Finding finding = accounts.finding(nvlink_, evidence,
                                       Remedy(computes(work)        ? "let-nccl-use-nvlink"
                                              : work.crosses_link() ? "enable-peer-access"
                                                                    : "check-topology"));
    // A collective's time is also its wait for the other ranks, so its bytes and its saving are unknown.
    if (computes(work) || !rate) finding.saving.reset();
    return finding;
  }

  static std::optional<Finding> idle_nvlink(const Accounts& accounts) {
    const DeviceReport& report = accounts.report;
    if (report.trace || report.links.nvlink_use != NvLinkUse::unused || !fills_pcie_both_ways(report.samples))
      return std::nullopt;
    for (const DeviceReport& peer : accounts.diagnosis.devices) {
      if (!joined_by_nvlink(accounts.recording, report.device, peer.device) || !fills_pcie_both_ways(peer.samples))
        continue;
      return accounts.finding(Statement("slow-link.untraced")
                                  .rate("out", report.samples.pcie_tx_bytes_per_s.mean)
                                  .rate("in", report.samples.pcie_rx_bytes_per_s.mean)
                                  .text("peer", device_label(accounts.recording.devices[peer.device])),
                              Remedy("let-nccl-use-nvlink"));
    }
    return std::nullopt;
  }

  std::optional<Finding> conclude(const Accounts& accounts) const override {
    std::optional<Finding> nvlink = bypassed_nvlink(accounts);
    std::optional<Finding> pcie = slow_pcie(accounts);
    if (nvlink && (!pcie || nvlink->saving >= pcie->saving)) return nvlink;
    return pcie ? pcie : idle_nvlink(accounts);
  }

  WorkBlame pcie_{Cause::slow_link};
  WorkBlame nvlink_{Cause::slow_link};
};

}  // namespace

std::unique_ptr<Detector> slow_link() { return std::make_unique<SlowLink>(); }

}  // namespace gpuwhy::causes
