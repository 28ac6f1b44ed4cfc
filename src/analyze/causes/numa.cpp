#include <fmt/format.h>

#include "analyze/causes/causes.hpp"
#include "analyze/hardware.hpp"
#include "analyze/links.hpp"
#include "base/units.hpp"

namespace gpuwhy::causes {
namespace {

std::string spread_of(const LinkReport& links, const Operation& copy) {
  for (const CopySpread& spread : links.copy_spreads) {
    if (spread.direction == copy.direction && spread.host_memory == host_memory_of(copy) && spread.bytes == *copy.bytes)
      return fmt::format(" (from {} to {})", format_rate(spread.slow_bytes_per_s),
                         format_rate(spread.fast_bytes_per_s));
  }
  return {};
}

}  // namespace

// The GPU reads pinned memory itself, so there the memory's node decides. Pageable memory is staged by the thread.
Verdict numa(const Evidence& evidence) {
  const LinkReport& links = evidence.links;
  const bool memory_far = *links.far_memory_share >= limits::kFarShare;
  if (!memory_far && !(*links.far_thread_share >= limits::kFarShare)) return std::nullopt;

  const CopyPlaces places(evidence.recording, evidence.timeline.device);
  const auto is_far = [&](Index i) -> std::optional<bool> {
    const Operation& copy = evidence.operation(i);
    if (!copy.crosses_link() || !(*copy.bytes >= limits::kLinkBoundBytes) || copy.duration() <= 0) return std::nullopt;
    if (!copy.pageable() && links.far_memory_share) return memory_far;
    const Index call = evidence.timeline.work[i].call;
    return call != kNoIndex ? places.is_far(*evidence.timeline.calls[call].call) : std::nullopt;
  };
  const auto rate_of = [](const Operation& copy) { return ratio(*copy.bytes * kSecond, copy.duration()); };
  std::map<std::pair<Direction, MemoryKind>, std::vector<double>> near_rates;
  for (Index i = 0; i < evidence.timeline.work.size(); ++i) {
    const Operation& copy = evidence.operation(i);
    if (is_far(i) == false) near_rates[{copy.direction, host_memory_of(copy)}].push_back(rate_of(copy));
  }
  std::map<std::pair<Direction, MemoryKind>, double> seen_near;
  for (const auto& [kind, rates] : near_rates) {
    if (rates.size() >= limits::kRecurring) seen_near[kind] = median(rates);
  }
  const Device& gpu = evidence.device();
  const Reading link = links.pcie_generation ? pcie_capacity(links.pcie_generation, links.pcie_width)
                                             : pcie_capacity(gpu.max_pcie_generation, gpu.max_pcie_width);
  const auto near_rate = [&](const Operation& copy) -> Reading {
    if (const auto seen = seen_near.find({copy.direction, host_memory_of(copy)}); seen != seen_near.end())
      return seen->second;
    if (copy.pageable() || !link) return {};
    return std::min(*link * limits::kLinkEfficiency, rate_of(copy) * limits::kMostNumaGain);
  };
  auto waste = evidence.waste(Cause::numa, [&](Index i) -> std::optional<Nanos> {
    if (is_far(i) != true) return std::nullopt;
    const Operation& copy = evidence.operation(i);
    return near_rate(copy) ? static_cast<Nanos>(*copy.bytes / *near_rate(copy) * kSecond) : copy.duration();
  });
  if (!waste) return std::nullopt;

  const Operation& copy = evidence.operation(waste->typical);
  const Reading near = near_rate(copy);
  if (!near && waste->share < limits::kFinding) return std::nullopt;
  std::vector<std::string> far;
  if (*links.far_thread_share > 0)
    far.push_back(
        fmt::format("{} of the bytes are copied by a thread on another", format_share(*links.far_thread_share)));
  if (*links.far_memory_share > 0)
    far.push_back(fmt::format("{} of the pinned memory lies on another", format_share(*links.far_memory_share)));
  Finding& finding = waste->finding;
  if (!near) finding.saving.reset();
  finding.headline = "Copies cross to another NUMA node.";
  finding.evidence =
      fmt::format("The GPU is on node {:.0f}; {}. A copy of {} moves at {}{}", *gpu.numa_node, fmt::join(far, ", and "),
                  format_bytes(*copy.bytes), format_rate(rate_of(copy)), spread_of(links, copy));
  finding.evidence += !near ? "."
                      : seen_near.contains({copy.direction, host_memory_of(copy)})
                          ? fmt::format(", against {} from the GPU's node.", format_rate(*near))
                          : fmt::format("; from the GPU's node, {} is assumed.", format_rate(*near));
  finding.advice =
      fmt::format("Start it with `gpuwhy run --bind`, or with `numactl --cpunodebind={0:.0f} --preferred={0:.0f}`.",
                  *gpu.numa_node);
  return finding;
}

}  // namespace gpuwhy::causes
