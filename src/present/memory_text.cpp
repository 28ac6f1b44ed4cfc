#include "present/memory_text.hpp"

#include <fmt/format.h>

#include "analyze/structure/stacks.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "model/names.hpp"
#include "present/catalog/catalog.hpp"

namespace gpuwhy {
namespace {

std::string bytes_of(uint64_t bytes) { return format_bytes(static_cast<double>(bytes)); }

std::string peak_sentence(const ProcessReport& report) {
  const auto peak = report.peak_allocated_bytes ? report.peak_allocated_bytes : report.peak_lower_bound_bytes;
  const auto sampled = report.peak_sampled_bytes;
  if (!peak)
    return sampled ? fmt::format("peak {} as the driver was seen to charge it, context included.", bytes_of(*sampled))
                   : "";
  std::string text =
      fmt::format("peak {}{} allocated", report.peak_allocated_bytes ? "" : "at least ", bytes_of(*peak));
  if (!sampled) return text + ".";
  return text + fmt::format("; the driver's samples show {}, {}.", bytes_of(*sampled),
                            *sampled >= *peak ? "with the context and code" : "as the peak fell between two");
}

Statement live_statement(const LiveMemory& live) {
  Statement statement("memory.live");
  statement.bytes("peak", live.peak_bytes)
      .text("framework", live.framework)
      .flag("sampled", live.is_sampled)
      .bytes("reserved", live.reserved_bytes)
      .bytes("capacity", live.capacity_bytes)
      .flag("limited", live.is_limited);
  add_batch_room(statement, *live.batch_factor);
  add_parts(statement, live.contents.parts, live.peak_bytes);
  return statement;
}

}  // namespace

std::string memory_sentences(const Recording& recording, const ProcessReport& report) {
  if (report.memory.live) return words_for(live_statement(*report.memory.live));
  std::string memory = peak_sentence(report);
  for (const std::string& remark : words_for_each(report.memory_remarks)) memory += " " + remark;
  const auto peak = report.peak_allocated_bytes.value_or(report.peak_lower_bound_bytes.value_or(0));
  if (!report.peak_bytes_by_line.empty() && ratio(report.peak_bytes_by_line[0].value, peak) >= 0.25) {
    memory += fmt::format(" {} of the peak is from {}.", format_bytes(report.peak_bytes_by_line[0].value),
                          describe(recording, report.peak_bytes_by_line[0].where));
  }
  return memory;
}

Reading framework_peak(const Recording& recording, const ProcessReport& report) {
  if (report.memory.live && !report.memory.live->is_sampled) return report.memory.live->peak_bytes;
  const auto told = parse_integer<uint64_t>(recording.fact(FactKey::framework_peak_bytes, report.process).value_or(""));
  return told ? Reading(static_cast<double>(*told)) : Reading();
}

std::vector<std::vector<std::string>> holders_table(const Recording& recording, const ProcessReport& report) {
  constexpr size_t kMostHolders = 30;
  if (!report.memory.live || report.memory.live->contents.holders.empty()) return {};
  const LiveMemory& live = *report.memory.live;
  std::vector<std::vector<std::string>> table{{"of peak", "size", "live tensors"}};
  for (const MemoryHolder& holder : live.contents.holders) {
    if (table.size() > kMostHolders) break;
    std::string what(name_of(holder.part));
    if (!holder.module.empty()) what += " of " + holder.module;
    if (holder.where != FrameId::none) what += "  " + describe(recording, holder.where);
    table.push_back({format_share(ratio(holder.bytes, live.peak_bytes)), format_bytes(holder.bytes), what});
  }
  return table;
}

}  // namespace gpuwhy
