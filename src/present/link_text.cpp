#include "present/link_text.hpp"

#include <fmt/format.h>

#include "analyze/account/nvlink.hpp"
#include "analyze/structure/stacks.hpp"
#include "analyze/thresholds.hpp"
#include "base/units.hpp"
#include "model/names.hpp"
#include "present/catalog/catalog.hpp"

namespace gpuwhy {
namespace {

constexpr size_t kMostLinkRows = 30;

/// Like copies whose rates differ by less than this are not worth a word.
constexpr double kNotableSpread = 1.25;

Table nvlink_table(const Recording& recording, const LinkReport& links) {
  Table table{{"NVLink", "state", "generation", "mean out", "mean in", "capacity", "errors", "to"}};
  for (const NvLinkReport& each : links.nvlinks) {
    table.push_back({std::to_string(each.link.number),
                     !each.active   ? "n/a"
                     : *each.active ? "up"
                                    : "down",
                     each.link.generation ? fmt::format("{:.1f}", *each.link.generation) : "n/a",
                     rate_figure(each.tx_bytes_per_s.mean), rate_figure(each.rx_bytes_per_s.mean),
                     rate_figure(each.link.max_bytes_per_s), each.errors ? fmt::format("{:.0f}", *each.errors) : "n/a",
                     peer_label(recording, each.link)});
  }
  return table;
}

}  // namespace

std::string rate_figure(Reading bytes_per_s) { return bytes_per_s ? format_rate(*bytes_per_s) : "n/a"; }

std::string link_sentences(const Recording& recording, const DeviceReport& report) {
  const LinkReport& links = report.links;
  std::vector<std::string> sentences;
  // With one GPU, nobody asks.
  const bool connected = links.nvlink_use != NvLinkUse::absent && links.nvlink_use != NvLinkUse::inactive;
  if (!links.nvlink_answer.empty() && (connected || recording.devices.size() > 1))
    sentences.push_back(words_for(links.nvlink_answer));
  if (!links.copy_spreads.empty()) {
    const CopySpread& spread = links.copy_spreads.front();
    const Device& gpu = recording.devices[report.device];
    if (links.pcie_generation) {
      sentences.push_back(fmt::format(
          "PCIe runs at generation {:.0f} x{:.0f}{}.", *links.pcie_generation, *links.pcie_width,
          *gpu.own_pcie_generation > *gpu.max_pcie_generation
              ? fmt::format("; in a better slot the GPU could do generation {:.0f}", *gpu.own_pcie_generation)
              : ""));
    }
    if (spread.fast_bytes_per_s >= spread.slow_bytes_per_s * kNotableSpread) {
      sentences.push_back(fmt::format("Like copies ({} {}, {}) vary from {} to {}.", format_bytes(spread.bytes),
                                      name_of(spread.direction), name_of(spread.host_memory),
                                      format_rate(spread.slow_bytes_per_s), format_rate(spread.fast_bytes_per_s)));
    }
    if (links.far_thread_share) {
      sentences.push_back(fmt::format("{} of the copying is done from the GPU's NUMA node, {:.0f}.",
                                      format_share(1 - *links.far_thread_share), *gpu.numa_node));
    }
  }
  return fmt::to_string(fmt::join(sentences, " "));
}

Table idle_line_table(const Recording& recording, const std::vector<LineTotal>& lines, size_t most_rows) {
  double total = 0;
  for (const LineTotal& line : lines) total += line.value;
  Table table{{"share", "time", "line that ran while the GPU idled (sampled)"}};
  for (size_t i = 0; i < std::min(lines.size(), most_rows); ++i) {
    table.push_back(
        {format_share(ratio(lines[i].value, total)), format_time(lines[i].value),
         describe(recording, lines[i].where) + "  " + recording.text(recording.frames[lines[i].where].source)});
  }
  return table;
}

std::vector<Table> link_tables(const Recording& recording, const DeviceReport& report) {
  const LinkReport& links = report.links;
  Table peers{{"time", "size", "rate", "peer copies"}};
  for (const PeerTotal& total : links.peer_copies) {
    peers.push_back(
        {format_time(static_cast<double>(total.total_ns)), total.bytes ? format_bytes(*total.bytes) : "n/a",
         rate_figure(ratio(*total.bytes * kSecond, total.total_ns)),
         fmt::format("{} with {}", format_count(total.count), device_label(recording.devices[total.peer]))});
  }
  Table spreads{{"slowest 5%", "median", "fastest 5%", "like copies"}};
  for (size_t i = 0; i < std::min(links.copy_spreads.size(), kMostLinkRows); ++i) {
    const CopySpread& spread = links.copy_spreads[i];
    spreads.push_back({format_rate(spread.slow_bytes_per_s), format_rate(spread.median_bytes_per_s),
                       format_rate(spread.fast_bytes_per_s),
                       fmt::format("{} of {} {}, {}", format_count(spread.count), format_bytes(spread.bytes),
                                   name_of(spread.direction), name_of(spread.host_memory))});
  }
  std::vector<Table> tables{idle_line_table(recording, report.idle_ns_by_line, kMostLinkRows), peers, spreads};
  // A GPU that is kept busy still idles during start-up.
  if (*report.samples.utilization_pct.mean >= 100 * limits::kKeptBusy) tables.erase(tables.begin());
  if (links.nvlink_use != NvLinkUse::inactive) tables.push_back(nvlink_table(recording, links));
  std::erase_if(tables, [](const Table& table) { return table.size() == 1; });
  return tables;
}

}  // namespace gpuwhy
