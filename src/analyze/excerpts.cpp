#include "analyze/excerpts.hpp"

#include "analyze/stretches.hpp"
#include "model/schema.hpp"

namespace gpuwhy {
namespace {

template <class Row>
void append(std::vector<Row>& rows, const std::vector<Row>& later) {
  rows.insert(rows.end(), later.begin(), later.end());
}

void add_detail(TraceSummary& whole, const TraceSummary& part) {
  if (part.busy.empty()) return;
  // Before the first operation, one from the stretch before may still be running.
  const IntervalSet known({Interval{part.busy.begin()->start, part.busy.intervals().back().end}});
  for (const Interval time : part.traced.intersect(known)) whole.traced.append(time);
  for (const Interval time : part.busy) whole.busy.append(time);
  append(whole.idle, part.idle);
  if (!whole.steps || !part.steps) return;
  const size_t count = whole.steps->count();
  append(whole.steps->starts, part.steps->starts);
  whole.steps->unlisted = 0;
  whole.steps->unlisted = count - std::min(count, whole.steps->count());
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

Excerpts::Excerpts(Recording& recording, Diagnosis& diagnosis) : recording_(recording), diagnosis_(diagnosis) {
  // These were only carried from one stretch to the next.
  recording.calls.clear();
  recording.host_samples.clear();
  recording.allocations.clear();
  for (DeviceReport& report : diagnosis.devices) {
    if (report.trace) report.trace->traced = {};
  }
}

void Excerpts::add(Recording& stretch, Interval time, bool first, bool last) {
  Surroundings surroundings{.goes_on = !last};
  for (const DeviceReport& report : diagnosis_.devices) {
    if (!first && report.trace && report.trace->steady.start < time.start) surroundings.running.insert(report.device);
  }
  stretch.selection = {time};
  for (const DeviceReport& part : diagnose(stretch, surroundings).devices) {
    const auto whole = std::ranges::find(diagnosis_.devices, part.device, &DeviceReport::device);
    if (whole != diagnosis_.devices.end() && whole->trace && part.trace) add_detail(*whole->trace, *part.trace);
  }
  append(recording_.operations, stretch.operations);
  append(recording_.calls, stretch.calls);
  append(recording_.ranges, stretch.ranges);
  append(recording_.delays, stretch.delays);
  append(recording_.host_samples, stretch.host_samples);
  append(recording_.usage, stretch.usage);
  for_each_event_table(stretch, [](int, const char*, auto& rows) { rows.clear(); });
}

}  // namespace gpuwhy
