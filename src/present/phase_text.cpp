#include "present/phase_text.hpp"

#include <fmt/format.h>

#include "analyze/statistics.hpp"
#include "analyze/thresholds.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "present/wording.hpp"

namespace gpuwhy {
namespace {

constexpr size_t kMostPhaseRows = 7;

struct PhaseRow {
  std::string name;
  Nanos time = 0;
  bool steady = false;
  std::string detail;
};

std::string detail_of(const Phase& phase) {
  std::vector<std::string> parts;
  const size_t visits = phase.time.intervals().size();
  if (phase.steady && visits > 1) parts.push_back(fmt::format("{} times", format_count(visits)));
  if (phase.steps) parts.push_back("steps of " + time_of(phase.steps->median_ns));
  const double busy = ratio(phase.busy_ns.value_or(0), phase.time.length());
  if (busy >= 0.01 || (phase.steps && phase.busy_ns)) parts.push_back("busy " + format_share(busy));
  for (size_t i = 0; i < std::min<size_t>(phase.packages.size(), 3); ++i) {
    const auto& [name, time] = phase.packages[i];
    const bool imports = phase.kind == PhaseKind::import;
    if (time * (imports ? 20 : 4) >= phase.time.length())
      parts.push_back((imports ? "" : "imports ") + name + " " + time_of(time));
  }
  if (parts.empty() && !phase.where.label.empty()) parts.push_back(phase.where.label);
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::vector<PhaseRow> rows_of(const std::vector<Phase>& phases, Detail detail) {
  std::vector<PhaseRow> rows;
  std::optional<size_t> compiling;
  for (const Phase& phase : largest_first(phases, [](const Phase& each) { return each.time.length(); })) {
    if (phase.kind == PhaseKind::compile && detail != Detail::all && compiling) {
      rows[*compiling].name = name_of(phase.kind);
      rows[*compiling].time += phase.time.length();
      continue;
    }
    if (phase.kind == PhaseKind::compile) compiling = rows.size();
    rows.push_back({phase.name, phase.time.length(), phase.steady, detail_of(phase)});
  }
  return largest_first(std::move(rows), &PhaseRow::time);
}

}  // namespace

void put_phases(Page& page, const std::vector<Phase>& phases, Detail detail) {
  constexpr size_t kWidestName = 28;
  constexpr size_t kBarWidth = 12;
  std::vector<PhaseRow> rows = rows_of(phases, detail);
  Nanos whole = 0;
  for (const PhaseRow& row : rows) whole += row.time;
  size_t shown = rows.size();
  while (detail != Detail::all && shown > 1 &&
         (shown > kMostPhaseRows || ratio(rows[shown - 1].time, whole) < limits::kNote))
    --shown;
  PhaseRow rest{"the rest"};
  for (const PhaseRow& row : std::span(rows).subspan(shown)) rest.time += row.time;
  if (shown + 1 == rows.size()) rest = rows.back();
  rows.resize(shown);
  std::ranges::stable_partition(rows, &PhaseRow::steady);
  if (ratio(rest.time, whole) >= 0.005) rows.push_back(rest);

  size_t width = 18;
  for (const PhaseRow& row : rows) width = std::max(width, std::min(row.name.size(), kWidestName));
  page.put("The job's " + time_of(whole), Tone::strong).end_line();
  for (const PhaseRow& row : rows) {
    const double share = ratio(row.time, whole);
    std::string bar;
    for (auto cells = std::llround(share * kBarWidth); cells > 0; --cells) bar += "█";
    page.put("  " + pad_right(shorten(printable(row.name), width), width + 1))
        .put(pad_right(bar, kBarWidth), row.steady ? Tone::good : Tone::faint)
        .put(pad_left(format_share(share), 5) + pad_left(time_of(row.time), 10));
    if (!row.detail.empty()) page.put("   " + row.detail, Tone::faint);
    page.end_line();
  }
}

std::string budget_sentence(const Steps& steps) {
  Tally<Cause> causes;
  for (const auto& [cause, time] : steps.idle_ns) causes.add(cause, time);
  const Nanos mean = steps.mean_ns();
  std::vector<std::string> parts;
  for (const auto& [cause, time] : causes.ranked()) {
    if (ratio(time, mean) >= limits::kNote && parts.size() < 3)
      parts.push_back(fmt::format("{} {}", name_of(cause), format_time(time)));
  }
  if (parts.empty()) return {};
  return fmt::format("In the mean step, the GPU is busy for {} and idle for {} ({}).", time_of(steps.busy_ns),
                     format_time(causes.total()), fmt::join(parts, ", "));
}

}  // namespace gpuwhy
