// The readings: as curves over time, and as the figures beside the verdict.
#include <fmt/core.h>

#include "analyze/account/ledger.hpp"
#include "base/units.hpp"
#include "present/html/view.hpp"

namespace gpuwhy::html {
namespace {

/// A reading stands for the time since the one before, unless that is this many times the usual spacing.
constexpr Nanos kHoleFactor = 5;

/// The most points of one curve, over all GPUs: about an hour's samples of one.
constexpr size_t kMostPoints = 40'000;
constexpr size_t kFewestPoints = 2'000;

/// Merges runs of points that touch until few enough are left.
void merge_points(std::vector<Point>& points, size_t most, bool peaks) {
  if (points.size() <= most) return;
  const size_t each = (points.size() + most - 1) / most;
  std::vector<Point> merged;
  size_t taken = each;
  for (const Point& point : points) {
    if (taken == each || merged.back().end != point.start) {
      merged.push_back(point);
      taken = 1;
      continue;
    }
    Point& run = merged.back();
    const double share = ratio(point.end - point.start, point.end - run.start);
    run.value = peaks ? std::max(run.value, point.value) : run.value + ((point.value - run.value) * share);
    run.end = point.end;
    ++taken;
  }
  points = std::move(merged);
}

void add_chart(const Source& source, std::vector<Row>& rows, Row row) {
  std::erase_if(row.curves, [](const Curve& curve) { return curve.points.empty(); });
  if (row.curves.empty()) return;
  const size_t most = std::max(kMostPoints / std::max<size_t>(source.diagnosis.devices.size(), 1), kFewestPoints);
  for (Curve& curve : row.curves) merge_points(curve.points, most, row.peaks);
  row.kind = "chart";
  rows.push_back(std::move(row));
}

/// As web/format.js names it.
std::string_view unit_on_page(Metric::Unit unit) {
  using enum Metric::Unit;
  switch (unit) {
    case percent: return "percent";
    case bytes: return "bytes";
    case bytes_per_s: return "rate";
    case megahertz: return "megahertz";
    case celsius: return "celsius";
    case watts: return "watts";
    default: return "count";
  }
}

Curve sampled(std::span<const Sample* const> samples, std::string name, Reading Sample::* field) {
  Curve curve{std::move(name)};
  std::vector<Nanos> spacings;
  for (const Sample* sample : samples) {
    if (!(sample->*field)) continue;
    if (!curve.points.empty()) spacings.push_back(sample->time - curve.points.back().end);
    curve.points.push_back(
        {curve.points.empty() ? -kForever : curve.points.back().end, sample->time, *(sample->*field)});
  }
  // A log with times in whole seconds can have many readings at one time.
  std::erase(spacings, 0);
  const Nanos usual = spacings.empty() ? kSecond : median(spacings);
  for (Point& point : curve.points) {
    if (point.end - point.start > kHoleFactor * usual) point.start = point.end - usual;
  }
  return curve;
}

/// What the recorded processes' allocations held on a GPU.
Curve allocated(const Source& source, DeviceId device) {
  Curve curve{"allocated"};
  std::vector<std::pair<Nanos, double>> changes;
  for (const ProcessReport& report : source.diagnosis.processes) {
    Ledger ledger;
    double before = 0;
    for (const Allocation& row : source.recording.allocations) {
      if (row.process != report.process || row.time > source.extent.end || !Ledger::counts(row)) continue;
      ledger.apply(row);
      const auto held = static_cast<double>(ledger.held(device));
      if (held == before) continue;
      changes.emplace_back(std::max(row.time, source.extent.start), held - std::exchange(before, held));
      if (!report.peak_allocated_bytes) curve.name = "allocated, at least";
    }
    // What a process still holds is released unseen when it ends.
    const Nanos end = source.recording.processes[report.process].end;
    if (before > 0 && end > 0) changes.emplace_back(std::clamp(end, changes.back().first, source.extent.end), -before);
  }
  std::ranges::stable_sort(changes, {}, &std::pair<Nanos, double>::first);
  double held = 0;
  for (const auto& [time, change] : changes) {
    if (!curve.points.empty()) curve.points.back().end = time;
    if (time == source.extent.start) curve.points.clear();
    curve.points.push_back({time, source.extent.end, held += change});
  }
  return curve;
}

/// A sample has the highest point of a tenth of a second. Before that, what the last one left was live.
std::vector<Curve> live_tensors(const Source& source, ProcessId process, const LiveMemory& live) {
  constexpr Nanos kPeriod = 150 * kMillisecond;
  std::vector<Curve> curves{{"weights"},     {"optimizer"}, {"gradients"},
                            {"activations"}, {"other"},     {live.contents.parts.weights ? "not followed" : "live"},
                            {"cached"}};
  std::vector<bool> is_used(curves.size());
  const TensorSample* last = nullptr;
  for (const TensorSample& sample : source.recording.tensor_samples) {
    if (sample.process != process || sample.device != live.device || !sample.live_bytes ||
        source.recording.text(sample.framework) != live.framework)
      continue;
    const Nanos start = std::max(last != nullptr ? last->time : source.extent.start,
                                 source.excerpts ? -kForever : sample.time - kPeriod);
    const double most = sample.most_bytes.value_or(*sample.live_bytes);
    const Reading parts[] = {sample.weights_bytes, sample.optimizer_bytes, sample.gradients_bytes,
                             sample.activations_bytes};
    const Reading rest[] = {known_when(sample.activations_bytes.known(), most), most, sample.reserved_bytes};
    double top = 0;
    for (size_t i = 0; i < curves.size(); ++i) {
      const double below = top;
      top = i < std::size(parts) ? top + parts[i].value_or(0) : std::fmax(top, *rest[i - std::size(parts)]);
      is_used[i] = is_used[i] || top > below;
      std::vector<Point>& points = curves[i].points;
      if (last != nullptr && last->time < start)
        points.push_back(
            {last->time, start, std::min(points.back().value, i + 1 < curves.size() ? *last->live_bytes : INFINITY)});
      points.push_back({start, sample.time, top});
    }
    last = &sample;
  }
  for (size_t i = 0; i < curves.size(); ++i) {
    if (!is_used[i]) curves[i].points.clear();
  }
  return curves;
}

}  // namespace

std::vector<Row> device_charts(const Source& source, DeviceId device) {
  std::vector<Row> charts;
  for (const Metric& metric : gpu_metrics_as_drawn()) {
    const auto [panel, label] = metric.chart;
    if (panel.empty()) continue;
    auto chart = std::ranges::find(charts, panel, &Row::label);
    if (chart == charts.end()) {
      chart = charts.insert(chart, {.label = std::string(panel),
                                    .device = device,
                                    .unit = unit_on_page(metric.unit),
                                    .peaks = metric.unit == Metric::Unit::bytes});
    }
    chart->curves.push_back(sampled(source.samples[device], std::string(label), metric.column));
    if (metric.column != &Sample::memory_used_bytes) continue;
    chart->curves.push_back(allocated(source, device));
    if (const Reading capacity = source.recording.devices[device].memory_bytes)
      chart->note = "of " + format_bytes(*capacity);
  }
  std::vector<Row> rows;
  for (Row& chart : charts) add_chart(source, rows, std::move(chart));
  for (const ProcessReport& report : source.diagnosis.processes) {
    const std::optional<LiveMemory>& live = report.memory.live;
    if (!live || live->device != device) continue;
    add_chart(source, rows,
              {.label = "Tensors",
               .note = live->capacity_bytes ? "of " + format_bytes(*live->capacity_bytes) : "",
               .device = device,
               .process = report.process,
               .unit = "bytes",
               .curves = live_tensors(source, report.process, *live),
               .peaks = true,
               .stacked = true});
  }
  return rows;
}

std::vector<Row> process_charts(const Source& source, ProcessId process) {
  Curve cores;
  for (const Usage& usage : source.recording.usage) {
    if (usage.process != process || usage.thread != 0 || !usage.cpu_us || usage.end <= usage.start) continue;
    if (!cores.points.empty() && usage.start < cores.points.back().end) continue;
    cores.points.push_back({usage.start, usage.end, ratio(*usage.cpu_us * kMicrosecond, usage.end - usage.start)});
  }
  std::vector<Row> rows;
  add_chart(source, rows, {.label = "CPU", .process = process, .unit = "cores", .curves = {std::move(cores)}});
  return rows;
}

std::vector<Figure> figures(const Source& source, const DeviceReport& report) {
  const SampleSummary& steady = report.steady_samples.count > 0 ? report.steady_samples : report.samples;
  std::vector<Figure> all;
  const auto add = [&](const char* label, Reading value, const char* unit) {
    if (value) all.push_back({label, fmt::format("{:.0f}{}", *value, unit)});
  };
  add("utilization", steady.utilization_pct.mean, "%");
  add("multiprocessors", steady.sm_active_pct.mean, "%");
  add("tensor cores", steady.tensor_active_pct.mean, "%");
  add("memory bandwidth", steady.dram_active_pct.mean, "%");
  if (const Reading most = report.samples.memory_used_bytes.max) {
    const Reading capacity = source.recording.devices[report.device].memory_bytes;
    all.push_back({"most memory used" + (capacity ? ", of " + format_bytes(*capacity) : ""), format_bytes(*most)});
  }
  add("power", steady.power_w.mean, " W");
  add("SM clock", steady.sm_clock_mhz.mean, " MHz");
  add("hottest", report.samples.temperature_c.max, " °C");
  return all;
}

}  // namespace gpuwhy::html
