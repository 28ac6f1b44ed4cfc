// The GPU reads pinned memory itself, so there the memory's node decides. Pageable memory is staged by the thread.
#include "analyze/account/links.hpp"
#include "analyze/causes/blame.hpp"
#include "analyze/hardware.hpp"

namespace gpuwhy::causes {
namespace {

class Numa final : public Detector {
  void add(const Evidence& evidence) override {
    const LinkReport& links = evidence.so_far.links;
    const bool memory_far = *links.far_memory_share >= limits::kFarShare;
    if (!memory_far && !(*links.far_thread_share >= limits::kFarShare)) return;

    const CopyPlaces places(evidence.recording, evidence.timeline.device);
    const auto is_far = [&](Index i) -> std::optional<bool> {
      const Operation& copy = evidence.operation(i);
      if (!copy.crosses_link() || !(*copy.bytes >= limits::kLinkBoundBytes) || copy.duration() <= 0)
        return std::nullopt;
      if (!copy.pageable() && links.far_memory_share) return memory_far;
      const Index call = evidence.timeline.work[i].call;
      return call != kNoIndex ? places.is_far(*evidence.timeline.calls[call].call) : std::nullopt;
    };
    for (const Index i : evidence.timeline.copies) {
      const Operation& copy = evidence.operation(i);
      if (is_far(i) == false) near_rates_[{copy.direction, host_memory_of(copy)}].add(rate_of(copy));
    }
    blame_.add(evidence, evidence.timeline.copies, [&](Index i) -> std::optional<Nanos> {
      if (is_far(i) != true) return std::nullopt;
      const Operation& copy = evidence.operation(i);
      const Reading near = measured_near(copy).value_or(*assumed_near(copy, evidence.device(), links));
      return near ? static_cast<Nanos>(*copy.bytes / *near * kSecond) : copy.duration();
    });
  }

  Reading measured_near(const Operation& copy) const {
    const auto rates = near_rates_.find({copy.direction, host_memory_of(copy)});
    return rates != near_rates_.end() && rates->second.count() >= limits::kRecurring ? rates->second.median().mean()
                                                                                     : Reading();
  }

  static Reading assumed_near(const Operation& copy, const Device& gpu, const LinkReport& links) {
    const Reading link = links.pcie_generation ? pcie_capacity(links.pcie_generation, links.pcie_width)
                                               : pcie_capacity(gpu.max_pcie_generation, gpu.max_pcie_width);
    return known_when(link && !copy.pageable(),
                      std::min(*link * limits::kLinkEfficiency, rate_of(copy) * limits::kMostNumaGain));
  }

  std::optional<Finding> conclude(const Accounts& accounts) const override {
    if (!blame_.matters(accounts)) return std::nullopt;
    const LinkReport& links = accounts.report.links;
    const Operation& copy = blame_.typical();
    const Reading measured = measured_near(copy);
    const Reading assumed = assumed_near(copy, accounts.device(), links);
    if (!measured && !assumed && blame_.share(accounts) < limits::kFinding) return std::nullopt;

    Statement evidence = Statement("numa")
                             .number("node", accounts.device().numa_node)
                             .bytes("size", copy.bytes)
                             .rate("rate", rate_of(copy));
    evidence.share("far_threads", known_when(*links.far_thread_share > 0, *links.far_thread_share));
    evidence.share("far_memory", known_when(*links.far_memory_share > 0, *links.far_memory_share));
    evidence.rate("near_rate", measured).rate("assumed_rate", known_when(!measured, *assumed));
    for (const CopySpread& spread : links.copy_spreads) {
      if (spread.direction == copy.direction && spread.host_memory == host_memory_of(copy) &&
          spread.bytes == *copy.bytes)
        evidence.rate("slowest", spread.slow_bytes_per_s).rate("fastest", spread.fast_bytes_per_s);
    }
    Finding finding = accounts.finding(blame_, evidence, Remedy("bind").number("node", accounts.device().numa_node));
    if (!measured && !assumed) finding.saving.reset();
    return finding;
  }

  WorkBlame blame_{Cause::numa};
  std::map<std::pair<Direction, MemoryKind>, Histogram<>> near_rates_;
};

}  // namespace

std::unique_ptr<Detector> numa() { return std::make_unique<Numa>(); }

}  // namespace gpuwhy::causes
