// What the page shows, before it is packed. web/types.js describes the same things as the page's script sees them.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "analyze/diagnosis.hpp"
#include "analyze/structure/host.hpp"
#include "model/by_device.hpp"
#include "present/kernel_labels.hpp"
#include "present/layout.hpp"

namespace gpuwhy::html {

/// What many spans have in common, such as one kernel launched in one shape.
struct Item {
  std::string_view paint;  ///< A cause, or one of the kinds in web/paints.js.
  std::string label;       ///< Short enough to draw.
  std::string name;        ///< In full, where that differs.
  std::string details;     ///< Lines of a key, a tab and a value.
  StackId stack{};
};

/// In order of time, and none overlaps another.
using Lane = std::vector<Span>;

struct Point {
  Nanos start = 0;
  Nanos end = 0;
  double value = 0;
};

struct Curve {
  std::string name;
  std::vector<Point> points;
};

struct Row {
  std::string_view kind;  ///< A `RowKind` of web/types.js.
  std::string label;
  std::string note;
  DeviceId device{};
  ProcessId process{};
  ThreadId thread = 0;
  std::vector<Lane> lanes;
  Index untraced = kNoIndex;  ///< In `View::untraced`.

  // Of a chart.
  std::string_view unit;  ///< One of those in web/format.js.
  std::vector<Curve> curves;
  bool peaks = false;    ///< Merged points show their highest value, and not their mean.
  bool stacked = false;  ///< Each curve is a part of memory, and includes those before it.
};

struct Group {
  std::string title;
  std::string note;
  bool open = true;
  std::vector<Row> rows;
};

struct Column {
  std::string_view name;
  std::string_view unit;  ///< Empty for text.
};

struct Entry {
  std::vector<std::variant<std::string, Reading>> cells;
  std::string name;              ///< Of the items that it sums up.
  DeviceId device{};             ///< Where those are looked for.
  std::optional<Interval> time;  ///< For an entry that is one event.
};

struct Table {
  std::string_view title;
  std::string_view kind;  ///< Of the rows that hold its events.
  std::vector<Column> columns;
  std::vector<Entry> entries;  ///< The largest first.
  size_t left_out = 0;
};

/// Idle time of one cause, with one stack on the host.
struct Flame {
  DeviceId device{};
  Cause cause{};
  StackId stack{};
  Nanos time = 0;
};

struct Figure {
  std::string label;
  std::string value;
};

struct View {
  std::vector<Item> items;
  std::vector<IntervalSet> untraced;
  std::vector<Group> groups;
  std::vector<Table> tables;
  std::vector<Flame> flames;
  std::vector<std::string> remarks;  ///< On what the timeline leaves out.
};

/// What every part of the page is made from.
struct Source {
  Source(const Recording& source, const Diagnosis& found, bool in_excerpts)
      : recording(source),
        diagnosis(found),
        host(source),
        samples(source.samples),
        kernel_labels(source, found.devices),
        extent(source.extent()),
        excerpts(in_excerpts) {}

  const Recording& recording;
  const Diagnosis& diagnosis;
  Host host;
  ByDevice<Sample> samples;
  KernelLabels kernel_labels;
  Interval extent;
  bool excerpts;
};

/// Fills `items`, `untraced`, `groups` and `remarks`.
void add_timeline(const Source& source, View& view);

/// A row for each kind of reading that the recording has.
std::vector<Row> device_charts(const Source& source, DeviceId device);
std::vector<Row> process_charts(const Source& source, ProcessId process);

std::vector<Table> tables(const Source& source);
std::vector<Flame> flames(const Source& source);

/// The means and peaks that stand beside a GPU's verdict.
std::vector<Figure> figures(const Source& source, const DeviceReport& report);

}  // namespace gpuwhy::html
