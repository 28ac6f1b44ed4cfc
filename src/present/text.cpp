#include "present/text.hpp"

#include <fmt/format.h>

#include "analyze/structure/stacks.hpp"
#include "analyze/thresholds.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "present/catalog/catalog.hpp"
#include "present/finding_text.hpp"
#include "present/job_text.hpp"
#include "present/link_text.hpp"
#include "present/memory_text.hpp"
#include "present/phase_text.hpp"
#include "present/text_tables.hpp"
#include "present/wording.hpp"

namespace gpuwhy {
namespace {

constexpr size_t kScreenLines = 44;
constexpr size_t kMostScreenRows = 5;
constexpr size_t kFewestFirstRows = 3;

class TextReport {
 public:
  TextReport(const Recording& recording, const Diagnosis& diagnosis, TextStyle style, Detail detail)
      : recording_(recording),
        diagnosis_(diagnosis),
        detail_(detail),
        page_(style),
        shown_(devices_in_use(diagnosis)) {}

  std::string write();

 private:
  void put_heading(const DeviceReport& report);
  void put_shares(const TraceSummary& trace);
  Whose whose() const;
  void put_verdict();
  void put_remarks();
  void put_figures();
  void add_memory_table(DeviceId device, std::vector<Table>& tables) const;
  void put_tables();

  const Recording& recording_;
  const Diagnosis& diagnosis_;
  Detail detail_;
  Page page_;
  std::vector<const DeviceReport*> shown_;
};

/// A space is time of which nothing is known.
std::string sparkline_of(const DeviceReport& report) {
  constexpr const char* kLevels[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  std::string line;
  for (const Reading busy : report.sparkline)
    line += busy ? kLevels[static_cast<size_t>(std::clamp(*busy * 8, 0.0, 7.0))] : " ";
  return line;
}

void TextReport::put_heading(const DeviceReport& report) {
  page_.put(device_name(recording_, report.device), Tone::strong)
      .put("  " + recording_.text(recording_.devices[report.device].name) + "   ");
  page_.put(how_busy(report), Tone::strong);
  if (const std::string start_up = after_start_up(recording_, report); !start_up.empty())
    page_.put("  (" + start_up + ")", Tone::faint);
  constexpr size_t kWidthWithSparkline = 96;
  if (page_.width() >= kWidthWithSparkline) page_.put("  " + sparkline_of(report), Tone::good);
  page_.end_line();
}

void TextReport::put_shares(const TraceSummary& trace) {
  constexpr size_t kBarWidth = 30;
  constexpr size_t kMostCauses = 4;
  const auto put_share = [&](std::string_view name, Nanos time, Tone tone) {
    const double share = ratio(time, trace.steady_ns);
    std::string bar;
    for (auto cells = std::llround(share * kBarWidth); cells > 0; --cells) bar += "█";
    page_.put("  " + pad_right(name, 19))
        .put(pad_right(bar, kBarWidth), tone)
        .put(pad_left(format_share(share), 6))
        .end_line();
  };
  put_share("busy", trace.steady_busy_ns, Tone::good);
  Tally<Cause> causes;
  for (const auto& [cause, time] : trace.steady_idle_ns) causes.add(cause, time);
  Nanos other = trace.steady_ns - trace.steady_busy_ns;
  size_t listed = 0;
  for (const auto& [cause, time] : causes.ranked()) {
    if (ratio(time, trace.steady_ns) < limits::kNote || listed++ == kMostCauses) break;
    put_share(name_of(cause), static_cast<Nanos>(time), Tone::bad);
    other -= static_cast<Nanos>(time);
  }
  if (ratio(other, trace.steady_ns) > 0.005) put_share(listed > 0 ? "other" : "idle", other, Tone::faint);
  if (!trace.steps) return;
  // With one loop, the shares above are the step's budget.
  const bool alone = std::ranges::count_if(diagnosis_.phases, &Phase::steady) <= 1;
  const std::string sentences = steps_sentences(recording_, *trace.steps);
  page_.paragraph("  ", alone ? sentences : trace.steps_phase + ": " + sentences + " " + budget_sentence(*trace.steps));
}

Whose TextReport::whose() const {
  return [this](const Finding& finding) {
    const bool of_one = shown_.size() > 1 && finding.device != DeviceId::none && !is_of_job(finding.cause);
    const bool in_one =
        std::ranges::count_if(diagnosis_.phases, &Phase::steady) > 1 && !finding.phase.empty() && finding.saving;
    return (of_one ? device_name(recording_, finding.device) + ": " : "") + (in_one ? finding.phase + ": " : "");
  };
}

void TextReport::put_verdict() {
  put_findings(page_, diagnosis_.findings, detail_, whose());
  for (const DeviceReport* report : shown_) {
    const std::string opening = all_clear(diagnosis_, *report);
    if (opening.empty()) continue;
    const std::string name = shown_.size() > 1 ? device_name(recording_, report->device) + ": " : "";
    page_.put(name + opening, Tone::strong).end_line();
    if (!report->limit.empty()) page_.paragraph("   ", words_for(report->limit));
    page_.skip_line();
  }
}

void TextReport::put_remarks() {
  for (const std::string& remark : device_remarks(recording_, diagnosis_)) page_.paragraph("Note: ", remark);
  for (const std::string& notice : words_for_each(diagnosis_.notices)) page_.paragraph("Note: ", notice, Tone::bad);
  if (!diagnosis_.losses.empty()) page_.paragraph("Lost: ", losses_sentence(diagnosis_.losses), Tone::bad);
  if (const std::string ending = ending_sentence(recording_); !ending.empty()) page_.paragraph("Note: ", ending);
}

void TextReport::put_figures() {
  for (const DeviceReport* report : shown_) {
    if (shown_.size() > 1 && shown_.size() <= most_listed(detail_) && report->samples.count > 0) {
      page_.put(device_name(recording_, report->device), Tone::strong).end_line();
    }
    if (shown_.size() <= most_listed(detail_)) put_device_figures(page_, recording_, *report);
  }
  put_process_figures(page_, recording_, diagnosis_, most_listed(detail_));
}

// It comes first where memory is what went wrong.
void TextReport::add_memory_table(DeviceId device, std::vector<Table>& tables) const {
  const bool leads = std::ranges::any_of(diagnosis_.findings, [](const Finding& finding) {
    return finding.cause == Cause::out_of_memory || finding.cause == Cause::memory_growth;
  });
  for (const ProcessReport& process : diagnosis_.processes) {
    if (!process.memory.live || process.memory.live->device != device) continue;
    if (Table table = holders_table(recording_, process); !table.empty())
      tables.insert(leads ? tables.begin() : tables.end(), std::move(table));
  }
}

void TextReport::put_tables() {
  bool cut = false;
  for (const DeviceReport* report : shown_) {
    std::vector<Table> tables =
        report->trace ? device_tables(recording_, *report, page_.width()) : std::vector<Table>{};
    for (Table& table : link_tables(recording_, *report)) tables.push_back(std::move(table));
    add_memory_table(report->device, tables);
    for (size_t i = 0; i < tables.size(); ++i) {
      // The screen's remaining lines are shared among the tables, each of which also takes a gap and a heading.
      const size_t room =
          (kScreenLines - std::min(kScreenLines, page_.lines() + 2)) / std::min<size_t>(tables.size() - i, 3);
      const size_t fewest = i == 0 && page_.lines() + kFewestFirstRows + 4 <= kScreenLines ? kFewestFirstRows : 1;
      const size_t rows = detail_ == Detail::all ? SIZE_MAX : std::min(std::max(room, fewest + 2) - 2, kMostScreenRows);
      const bool fits = detail_ == Detail::all || (report == shown_.front() && page_.lines() + 5 <= kScreenLines);
      cut |= !fits || rows < tables[i].size() - 1;
      if (!fits) continue;
      page_.skip_line();
      if (i == 0 && shown_.size() > 1) page_.put(device_name(recording_, report->device), Tone::strong).end_line();
      page_.table(
          {tables[i].begin(), tables[i].begin() + 1 + static_cast<ptrdiff_t>(std::min(rows, tables[i].size() - 1))});
    }
  }
  if (cut) page_.put("  --all shows the rest.", Tone::faint).end_line();
}

std::string TextReport::write() {
  if (diagnosis_.phases.size() > 1) {
    put_phases(page_, diagnosis_.phases, detail_);
    page_.skip_line();
  }
  for (const DeviceReport* report : shown_) {
    put_heading(*report);
    const bool has_room = detail_ == Detail::all || shown_.size() <= 2;
    if (!report->trace || report->trace->steady_ns == 0 || !has_room) continue;
    if (shown_.size() == 1) page_.skip_line();
    put_shares(*report->trace);
    page_.skip_line();
  }
  if (shown_.empty() && diagnosis_.findings.empty())
    page_.put("There is nothing of a GPU in this recording.", Tone::strong).end_line();
  page_.skip_line();
  put_verdict();
  if (diagnosis_.job) put_ranks(page_, *diagnosis_.job, detail_);
  put_once(page_, diagnosis_.once, detail_);
  put_notes(page_, diagnosis_.notes, detail_, whose());
  put_remarks();
  page_.skip_line();
  put_figures();
  if (detail_ != Detail::verdict) put_tables();
  if (detail_ == Detail::verdict) page_.skip_line();
  return page_.text();
}

}  // namespace

std::string text_report(const Recording& recording, const Diagnosis& diagnosis, TextStyle style, Detail detail) {
  return TextReport(recording, diagnosis, style, detail).write();
}

}  // namespace gpuwhy
