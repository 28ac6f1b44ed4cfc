// Writes a `View` as JSON, but for the long arrays of numbers, which go into binary columns that the JSON points to.
// Times and curves are delta-encoded so that they compress. Items, stacks, frames and texts are numbered as they are
// first used, so that the page carries only those that thinning has left.
#include "present/html/encode.hpp"

#include <fmt/core.h>

#include <deque>

#include "analyze/account/processes.hpp"
#include "present/catalog/catalog.hpp"
#include "present/helper_text.hpp"
#include "present/html/busy.hpp"
#include "present/html/items.hpp"
#include "present/html/pack.hpp"
#include "present/json_values.hpp"
#include "present/memory_text.hpp"
#include "present/phase_text.hpp"
#include "present/wording.hpp"

namespace gpuwhy::html {
namespace {

using Numbers = std::vector<int64_t>;

/// A curve's values are kept to a hundredth.
constexpr double kCurveScale = 100;

/// Beyond this a double no longer holds every integer, and no sensor reads as much.
constexpr double kLargestValue = 1e15;

void keep_differences(Numbers& numbers) {
  int64_t before = 0;
  for (int64_t& number : numbers) number -= std::exchange(before, number);
}

/// Gives numbers from 1 to the things that are used, so that the page carries no others.
template <class Id>
class Numbering {
 public:
  int64_t number(Id id) {
    const auto index = static_cast<size_t>(id);
    if (index >= numbers_.size()) numbers_.resize(index + 1);
    if (numbers_[index] == 0) {
      ids_.push_back(id);
      numbers_[index] = static_cast<Index>(ids_.size());
    }
    return numbers_[index];
  }
  const std::vector<Id>& ids() const { return ids_; }

 private:
  std::vector<Index> numbers_;
  std::vector<Id> ids_;
};

class Encoder {
 public:
  Encoder(const Source& source, const View& view, const Thinning& thinning)
      : source_(source), recording_(source.recording), view_(view), thinning_(thinning), origin_(recording_.origin()) {}

  std::string run();

 private:
  Json interval(const std::optional<Interval>& time) const {
    return time ? Json{time->start - origin_, time->end - origin_} : Json();
  }
  int64_t text(std::string_view words) { return static_cast<int64_t>(texts_.intern(words)); }
  int64_t frame(FrameId id) { return recording_.frames.has(id) ? frames_.number(id) : 0; }
  int64_t stack(StackId id) { return recording_.stacks.has(id) ? stacks_.number(id) : 0; }

  template <class Rows>
  Json edges(const Rows& rows, Nanos grain);
  void thin_lanes();
  Json lane(const ThinLane& kept, const Row& row);
  Json curve(const Curve& curve);
  Json row(const Row& row);
  Json table(const Table& table) const;
  Json gpu(const DeviceReport& report) const;
  Json phase(const Phase& phase);
  Json finding(const Finding& finding);
  Json about() const;
  Json remarks() const;
  Json items();
  Json stacks();
  Json frames() const;

  const Source& source_;
  const Recording& recording_;
  const View& view_;
  const Thinning& thinning_;
  Nanos origin_;
  Columns columns_;
  StringPool texts_;
  Numbering<Index> items_;
  Numbering<StackId> stacks_;
  Numbering<FrameId> frames_;
  std::deque<ThinLane> lanes_;       ///< Those not yet written, in the order of the page.
  std::vector<Index> call_numbers_;  ///< From 1, over the lanes of all rows of calls; 0 for a call that is merged.
};

/// As the distance from the end of the one before, and the length.
template <class Rows>
Json Encoder::edges(const Rows& rows, Nanos grain) {
  const auto rounded = [&](Nanos time) { return (time - origin_ + (grain / 2)) / grain; };
  Numbers distances;
  Numbers lengths;
  int64_t before = 0;
  for (const auto& row : rows) {
    distances.push_back(rounded(row.start) - before);
    before = rounded(row.end);
    lengths.push_back(before - rounded(row.start));
  }
  return {{"grain", grain}, {"distance", columns_.add(distances)}, {"length", columns_.add(lengths)}};
}

void Encoder::thin_lanes() {
  const IntervalSet none;
  call_numbers_.resize(recording_.calls.size());
  Index calls = 0;
  for (const Group& group : view_.groups) {
    for (const Row& row : group.rows) {
      for (const Lane& whole : row.lanes) {
        lanes_.push_back(
            thin(whole, view_.items, thinning_, row.untraced != kNoIndex ? view_.untraced[row.untraced] : none));
        if (row.kind != "calls") continue;
        for (const Span& span : lanes_.back().spans) {
          ++calls;
          if (span.call != kNoIndex) call_numbers_[span.call] = calls;
        }
      }
    }
  }
}

Json Encoder::lane(const ThinLane& kept, const Row& row) {
  Numbers items;
  Numbers launches;
  for (const Span& span : kept.spans) {
    items.push_back(span.item != kBlock ? items_.number(span.item) : 0);
    if (row.kind == "operations") launches.push_back(span.call != kNoIndex ? call_numbers_[span.call] : 0);
  }
  keep_differences(launches);

  Numbers counts;
  std::map<std::string_view, Numbers> times;
  for (const Block& block : kept.blocks) {
    for (const auto& [paint, time] : block.time) {
      times[paint].resize(kept.blocks.size());
      times[paint][counts.size()] = time;
    }
    counts.push_back(static_cast<int64_t>(block.count));
  }
  return {{"edges", edges(kept.spans, thinning_.grain)},
          {"item", columns_.add(items)},
          {"launch", columns_.add(launches)},
          {"blockCount", columns_.add(counts)},
          {"blockTime", array_of(times, [&](const auto& entry) {
             return Json{{"paint", entry.first}, {"time", columns_.add(entry.second)}};
           })}};
}

Json Encoder::curve(const Curve& curve) {
  Numbers values;
  for (const Point& point : curve.points)
    values.push_back(std::llround(std::clamp(point.value * kCurveScale, -kLargestValue, kLargestValue)));
  keep_differences(values);
  return {{"name", curve.name},
          {"edges", edges(curve.points, kMicrosecond)},
          {"scale", kCurveScale},
          {"value", columns_.add(values)}};
}

Json Encoder::row(const Row& row) {
  const auto next_lane = [&](const Lane&) {
    Json written = lane(lanes_.front(), row);
    lanes_.pop_front();
    return written;
  };
  return {{"kind", row.kind},
          {"label", row.label},
          {"note", row.note},
          {"device", row.device},
          {"process", row.process},
          {"thread", row.thread},
          {"untraced", known_if(row.untraced != kNoIndex, row.untraced)},
          {"lanes", array_of(row.lanes, next_lane)},
          {"unit", row.unit},
          {"peaks", row.peaks},
          {"stacked", row.stacked},
          {"curves", array_of(row.curves, [&](const Curve& each) { return curve(each); })}};
}

Json Encoder::table(const Table& table) const {
  const auto cell = [](const std::variant<std::string, Reading>& value) {
    const Reading* number = std::get_if<Reading>(&value);
    return number == nullptr ? Json(std::get<std::string>(value)) : or_null(number->optional());
  };
  const auto column = [](const Column& each) { return Json{{"name", each.name}, {"unit", each.unit}}; };
  const auto entry = [&](const Entry& each) {
    return Json{{"cells", array_of(each.cells, cell)},
                {"name", each.name},
                {"device", each.device},
                {"time", interval(each.time)}};
  };
  return {{"title", table.title},
          {"kind", table.kind},
          {"columns", array_of(table.columns, column)},
          {"entries", array_of(table.entries, entry)},
          {"leftOut", table.left_out}};
}

Json Encoder::gpu(const DeviceReport& report) const {
  const auto figure = [](const Figure& each) { return Json{{"label", each.label}, {"value", each.value}}; };
  const auto share = [](const auto& entry) { return Json{{"paint", name_of(entry.first)}, {"time", entry.second}}; };
  const TraceSummary* trace = report.trace && report.trace->steady_ns > 0 ? &*report.trace : nullptr;
  return {{"device", report.device},
          {"title", gpu_title(recording_, report.device)},
          {"name", recording_.text(recording_.devices[report.device].name)},
          {"howBusy", how_busy(report)},
          {"startUp", after_start_up(recording_, report)},
          {"steady", trace != nullptr ? interval(trace->steady) : Json()},
          {"busy", trace != nullptr ? trace->steady_busy_ns : 0},
          {"idle", trace != nullptr ? array_of(trace->steady_idle_ns, share) : Json::array()},
          {"steps", trace != nullptr && trace->steps ? steps_sentences(recording_, *trace->steps) : ""},
          {"budget", trace != nullptr && trace->steps ? budget_sentence(*trace->steps) : ""},
          {"tracing", report.trace ? tracing_sentences(recording_, *report.trace) : ""},
          {"links", report.links.nvlink_use > NvLinkUse::absent ? words_for(report.links.nvlink_answer) : ""},
          {"step", trace != nullptr && trace->steps ? trace->steps->median_ns : 0},
          {"allClear", all_clear(source_.diagnosis, report)},
          {"limit", words_for(report.limit)},
          {"work", busy_time(source_, report)},
          {"figures", array_of(figures(source_, report), figure)}};
}

Json Encoder::phase(const Phase& phase) {
  return {{"name", phase.name},
          {"kind", name_of(phase.kind)},
          {"paint", describe_phase(phase).paint},
          {"where", frame(phase.where.frame)},
          {"count", phase.time.intervals().size()},
          {"time", phase.time.length()},
          {"busy", or_null(phase.busy_ns.optional())},
          {"steps", phase.steps ? phase.steps->count() : 0},
          {"step", phase.steps ? phase.steps->median_ns : 0}};
}

Json Encoder::finding(const Finding& finding) {
  return {{"cause", name_of(finding.cause)},
          {"device", finding.device},
          {"saving", finding.saving ? Json(*finding.saving) : Json()},
          {"savingIsBound", finding.saving_is_bound},
          {"savingTime", or_null(finding.saving_ns.optional())},
          {"phase", finding.phase},
          {"where", frame(finding.where.frame)},
          {"headline", headline_of(finding)},
          {"evidence", evidence_of(finding)},
          {"advice", words_for(finding.remedy)},
          {"example", interval(finding.example)}};
}

Json Encoder::about() const {
  const auto process = [&](const ProcessReport& report) {
    return Json{{"title", process_title(recording_, report.process)},
                {"memory", memory_sentences(recording_, report)},
                {"cpu", cpu_sentences(recording_, report)}};
  };
  const auto [main, helpers] = split_helpers(recording_, source_.diagnosis.processes);
  Json processes = array_of(main, [&](const ProcessReport* report) { return process(*report); });
  if (!helpers.empty()) {
    processes.push_back({{"title", "Helpers: " + helpers_command(recording_, helpers)},
                         {"memory", ""},
                         {"cpu", helpers_sentence(helpers)}});
  }
  for (const UnmatchedProcess& unmatched : source_.diagnosis.unmatched) {
    processes.emplace_back(process({.peak_sampled_bytes = unmatched.peak_sampled_bytes}))["title"] =
        fmt::format("Process {} {}", unmatched.driver_pid, kUnmatchedProcess);
  }
  const auto dated = std::ranges::find_if(recording_.anchors, [](const ClockAnchor& at) { return at.wall_clock > 0; });
  const Process& first = recording_.processes[recording_.processes.id_at(0)];
  return {{"command", recording_.text(first.command)},
          {"host", recording_.text(first.host)},
          {"source", recording_.fact(FactKey::source).value_or("")},
          {"driver", recording_.fact(FactKey::driver_version).value_or("")},
          {"began", dated != recording_.anchors.end() ? Json((dated->wall_clock - dated->time + origin_) / kMillisecond)
                                                      : Json()},
          {"processes", std::move(processes)}};
}

Json Encoder::remarks() const {
  const Diagnosis& diagnosis = source_.diagnosis;
  std::vector<std::string> all = words_for_each(diagnosis.notices);
  if (!diagnosis.losses.empty()) all.push_back("Lost: " + losses_sentence(diagnosis.losses));
  if (std::string ending = ending_sentence(recording_); !ending.empty()) all.push_back(std::move(ending));
  for (std::string& remark : device_remarks(recording_, diagnosis)) all.push_back(std::move(remark));
  return all;
}

Json Encoder::items() {
  Json all = Json::object();
  const auto add = [&](const char* key, const auto& value_of) {
    Numbers values;
    for (const Index id : items_.ids()) values.push_back(value_of(view_.items[id]));
    all[key] = columns_.add(values);
  };
  add("paint", [&](const Item& item) { return text(item.paint); });
  add("label", [&](const Item& item) { return text(item.label); });
  add("name", [&](const Item& item) { return text(item.name); });
  add("details", [&](const Item& item) { return text(item.details); });
  add("stack", [&](const Item& item) { return stack(item.stack); });
  return all;
}

Json Encoder::stacks() {
  Numbers frames;
  Numbers callers;
  Numbers blamed;
  // Numbering a caller can lengthen the list.
  while (frames.size() < stacks_.ids().size()) {
    const StackId id = stacks_.ids()[frames.size()];
    const Stack& row = recording_.stacks[id];
    frames.push_back(frame(row.frame));
    callers.push_back(row.caller < id ? stack(row.caller) : 0);
    blamed.push_back(frame(source_.host.stacks().where(id)));
  }
  return {{"frame", columns_.add(frames)}, {"caller", columns_.add(callers)}, {"where", columns_.add(blamed)}};
}

Json Encoder::frames() const {
  return array_of(frames_.ids(), [&](FrameId id) {
    const Frame& row = recording_.frames[id];
    return Json{{"place", describe(recording_, id)},
                {"function", recording_.text(row.function)},
                {"path", recording_.text(row.file != StringId::none ? row.file : row.module)},
                {"line", row.line},
                {"source", recording_.text(row.source)},
                {"user", row.user}};
  });
}

std::string Encoder::run() {
  thin_lanes();
  const auto group = [&](const Group& each) {
    return Json{{"title", each.title},
                {"note", each.note},
                {"open", each.open},
                {"rows", array_of(each.rows, [&](const Row& one) { return row(one); })}};
  };
  const auto flame = [&](const Flame& each) {
    return Json{
        {"device", each.device}, {"cause", name_of(each.cause)}, {"stack", stack(each.stack)}, {"time", each.time}};
  };
  const auto as_finding = [&](const Finding& each) { return finding(each); };
  Json meanings;
  for (const CauseInfo& cause : all_causes()) meanings[std::string(cause.name)] = cause.meaning;
  Json page{
      {"about", about()},
      {"extent", interval(source_.extent)},
      {"gpus", array_of(devices_in_use(source_.diagnosis), [&](const DeviceReport* each) { return gpu(*each); })},
      {"phases", array_of(source_.diagnosis.phases, [&](const Phase& each) { return phase(each); })},
      {"once", array_of(source_.diagnosis.once, as_finding)},
      {"findings", array_of(source_.diagnosis.findings, as_finding)},
      {"notes", array_of(source_.diagnosis.notes, as_finding)},
      {"remarks", remarks()},
      {"meanings", std::move(meanings)},
      {"leftOut", view_.remarks},
      {"excerpts", source_.excerpts},
      {"grain", thinning_.grain},
      {"block", thinning_.block},
      {"detail", array_of(thinning_.detail, [&](Interval time) { return interval(time); })},
      {"untraced", array_of(view_.untraced, [&](const IntervalSet& times) { return edges(times, thinning_.grain); })},
      {"groups", array_of(view_.groups, group)},
      {"tables", array_of(view_.tables, [&](const Table& each) { return table(each); })},
      {"flames", array_of(view_.flames, flame)}};
  // Each of these holds what the ones before it refer to.
  page["items"] = items();
  page["stacks"] = stacks();
  page["frames"] = frames();
  page["texts"] = texts_.rows();
  return columns_.pack(dump(page, -1));
}

}  // namespace

std::string encode(const Source& source, const View& view, const Thinning& thinning) {
  return Encoder(source, view, thinning).run();
}

}  // namespace gpuwhy::html
