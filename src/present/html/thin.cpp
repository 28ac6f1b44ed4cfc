#include "present/html/thin.hpp"

#include <span>

namespace gpuwhy::html {
namespace {

/// One part in this many of the room goes to blocks.
constexpr size_t kBlockShare = 10;

/// The density of spans is judged from one in this many.
constexpr size_t kStride = 16;

constexpr size_t kMostPlaces = 12;

template <class Visit>
void for_each_lane(const View& view, Visit visit) {
  for (const Group& group : view.groups) {
    for (const Row& row : group.rows) std::ranges::for_each(row.lanes, visit);
  }
}

}  // namespace

std::vector<Nanos> telling_times(const Diagnosis& diagnosis, Interval extent) {
  std::vector<Nanos> times;
  for (const auto* list : {&diagnosis.findings, &diagnosis.notes}) {
    for (const Finding& finding : *list) {
      if (finding.example) times.push_back(finding.example->end);
    }
  }
  for (const DeviceReport& report : diagnosis.devices) {
    if (!report.trace || report.trace->steady_ns == 0) continue;
    const Interval steady = report.trace->steady;
    if (!report.trace->longest_gaps.empty()) times.push_back(report.trace->longest_gaps.front().time.end);
    times.insert(times.end(), {steady.start, steady.start + (steady.length() / 2)});
  }
  if (times.empty()) times.push_back(extent.start + (extent.length() / 2));
  return times;
}

size_t count_spans(const View& view) {
  size_t count = 0;
  for_each_lane(view, [&](const Lane& lane) { count += lane.size(); });
  return count;
}

Thinning thin_to_fit(const Source& source, const View& view, size_t most_spans) {
  std::vector<Nanos> starts;
  size_t full_lanes = 1;
  for_each_lane(view, [&](const Lane& lane) {
    for (size_t i = 0; i < lane.size(); i += kStride) starts.push_back(lane[i].start);
    full_lanes += lane.size() > kStride * kStride ? 1 : 0;
  });
  if (starts.empty()) return {};
  std::ranges::sort(starts);

  std::vector<Nanos> times = telling_times(source.diagnosis, source.extent);
  times.resize(std::min(times.size(), kMostPlaces));
  const size_t blocks = std::max<size_t>(most_spans / kBlockShare, 1);
  const size_t reach = std::max<size_t>((most_spans - blocks) / kStride / times.size() / 2, 1);
  std::vector<Interval> detail;
  for (const Nanos time : times) {
    const auto at = static_cast<size_t>(std::ranges::lower_bound(starts, time) - starts.begin());
    detail.push_back({at > reach ? starts[at - reach] : source.extent.start,
                      at + reach < starts.size() ? starts[at + reach] : source.extent.end});
  }
  // No block lies in untraced time, which can be nearly all.
  Nanos traced = 0;
  for (const IntervalSet& holes : view.untraced) traced = std::max(traced, source.extent.length() - holes.length());
  const auto blocks_a_lane = static_cast<Nanos>(std::max<size_t>(blocks / full_lanes, 1));
  return {.block = std::max<Nanos>((traced > 0 ? traced : source.extent.length()) / blocks_a_lane, 1),
          .detail = IntervalSet(std::move(detail))};
}

ThinLane thin(const Lane& lane, const std::vector<Item>& items, const Thinning& thinning, const IntervalSet& untraced) {
  if (thinning.block == 0) return {lane};
  ThinLane result;
  for (auto first = lane.begin(); first != lane.end();) {
    const auto hole = std::ranges::upper_bound(untraced, first->start, {}, &Interval::start);
    const Nanos limit = std::min(first->start + thinning.block, hole != untraced.end() ? hole->start : kForever);
    const auto stays = [&](const Span& span) {
      return span.end > limit || thinning.detail.overlap({span.start, span.end + 1}) > 0;
    };
    const std::span run(first, std::find_if(first, lane.end(), stays));
    if (run.size() <= 1) {
      result.spans.push_back(*first++);
      continue;
    }
    result.spans.push_back({run.front().start, run.back().end, kBlock});
    Block& block = result.blocks.emplace_back(Block{run.size()});
    for (const Span& span : run) block.time[items[span.item].paint] += span.end - span.start;
    first += std::ssize(run);
  }
  return result;
}

}  // namespace gpuwhy::html
