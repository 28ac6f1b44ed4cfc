#include "analyze/totals.hpp"

#include <unordered_map>

#include "analyze/kernel_names.hpp"

namespace gpuwhy {
namespace {

template <class Map, class Weight>
auto largest_first(const Map& totals, Weight weight) {
  std::vector<typename Map::mapped_type> rows;
  rows.reserve(totals.size());
  for (const auto& [key, row] : totals) rows.push_back(row);
  std::ranges::stable_sort(rows, std::greater<>(), weight);
  return rows;
}

void add_kernels(const Timeline& timeline, TraceSummary& summary) {
  struct Known {
    KernelTotal total;
    Nanos longest = -1;
    bool collective = false;
  };
  std::vector<Known> known(timeline.signatures);
  IntervalSet collectives;
  IntervalSet others;
  for (const Index i : timeline.by_start) {
    const Work& item = timeline.work[i];
    if (item->kind != OperationKind::kernel && item->kind != OperationKind::graph) continue;
    Known& entry = known[item.signature];
    if (entry.total.count++ == 0) entry.collective = is_collective(timeline.recording.text(item->name));
    entry.total.name = item->name;
    entry.total.total_ns += item->duration();
    if (item->duration() > entry.longest) entry.total.shape = item->shape;
    entry.longest = std::max(entry.longest, item->duration());
    if (item->kind == OperationKind::graph) {
      ++summary.graphs;
      continue;
    }
    ++summary.kernels;
    summary.kernel_ns += item->duration();
    (entry.collective ? collectives : others).append(when(*item.operation));
  }
  for (const HostCall& call : timeline.calls) summary.graphs += call->graph != 0 && call.work != kNoIndex ? 1 : 0;
  summary.comm_ns = collectives.length();
  summary.comm_hidden_ns = collectives.intersect(others).length();
  for (const Known& entry : known) {
    if (entry.total.count > 0) summary.top_kernels.push_back(entry.total);
  }
  std::ranges::stable_sort(summary.top_kernels, std::greater<>(), &KernelTotal::total_ns);
}

void add_copies(const Timeline& timeline, TraceSummary& summary) {
  std::map<std::pair<Direction, MemoryKind>, CopyTotal> totals;
  for (const Work& item : timeline.work) {
    summary.memsets += item->kind == OperationKind::memset ? 1 : 0;
    if (item->kind != OperationKind::copy) continue;
    ++summary.copies;
    const MemoryKind host = !item->crosses_link()                     ? MemoryKind::unknown
                            : item->direction == Direction::to_device ? item->source
                                                                      : item->destination;
    CopyTotal& total =
        totals.try_emplace({item->direction, host}, CopyTotal{item->direction, host, 0, 0, 0}).first->second;
    ++total.count;
    total.total_ns += item->duration();
    total.bytes = *total.bytes + *item->bytes;  // One unknown size makes the sum unknown.
  }
  summary.copy_totals = largest_first(totals, &CopyTotal::total_ns);
}

/// A range holds the work that any thread of its process launched while it was open: autograd's thread launches the
/// work of a range that the main thread opened.
void add_ranges(const Timeline& timeline, TraceSummary& summary) {
  if (timeline.recording.ranges.empty()) return;
  struct Launches {
    std::vector<Nanos> times;
    std::vector<Nanos> gpu_before{0};
  };
  std::map<ProcessId, Launches> by_process;
  for (const Work& item : timeline.work) {
    if (item.call == kNoIndex) continue;
    Launches& launches = by_process[item->process];
    launches.times.push_back(timeline.calls[item.call]->start);
    launches.gpu_before.push_back(launches.gpu_before.back() + item->duration());
  }

  const IntervalSet holes = untraced_time(timeline);
  std::map<StringId, RangeTotal> totals;
  std::map<std::pair<StringId, ProcessId>, Nanos> counted_until;  // So that nested ranges of one name count once.
  for (const Range& range : timeline.recording.ranges) {
    const auto launches = by_process.find(range.process);
    if (range.kind == RangeKind::mark || launches == by_process.end()) continue;
    if (holes.overlap({range.start, range.end + 1}) > when(range).length()) continue;
    const auto gpu_before = [&](Nanos time) {
      const std::vector<Nanos>& times = launches->second.times;
      return launches->second.gpu_before[static_cast<size_t>(std::ranges::lower_bound(times, time) - times.begin())];
    };
    Nanos& until = counted_until.try_emplace({range.name, range.process}, -kForever).first->second;
    const Interval fresh{std::max(range.start, until), std::max(range.end, until)};
    until = fresh.end;
    RangeTotal& total = totals[range.name];
    total = {range.name, total.count + 1, total.host_ns + fresh.length() - holes.overlap(fresh),
             total.gpu_ns + gpu_before(fresh.end) - gpu_before(fresh.start)};
  }
  summary.range_totals =
      largest_first(totals, [](const RangeTotal& total) { return std::pair(total.gpu_ns, total.host_ns); });
}

}  // namespace

void add_totals(const Timeline& timeline, TraceSummary& summary) {
  Interval span{timeline.work[timeline.by_start.front()]->start, -kForever};
  for (const Work& item : timeline.work) span.end = std::max(span.end, item->end);
  summary.span_ns = timeline.traced.overlap(span);
  summary.busy_ns = timeline.busy.length();
  summary.untraced_ns = untraced_time(timeline).length();
  add_kernels(timeline, summary);
  add_copies(timeline, summary);
  add_ranges(timeline, summary);
}

}  // namespace gpuwhy
