#include "analyze/account/totals.hpp"

#include "analyze/account/links.hpp"

namespace gpuwhy {

Overlap::Overlap(const Timeline& timeline, ProcessId process) {
  std::vector<bool> is_collective;
  is_collective.reserve(timeline.kinds.size());
  for (const uint64_t kind : timeline.kinds)
    is_collective.push_back(timeline.segment.kernels->is_collective(timeline.recording, name_in(kind)));
  if (std::ranges::count(is_collective, true) == 0) return;
  Nanos counted = -kForever;
  for (const Index i : timeline.by_start) {
    const Work& item = timeline.work[i];
    if (item->kind != OperationKind::kernel || (process != ProcessId::none && item->process != process)) continue;
    if (!is_collective[item.signature]) {
      kernels.append(when(*item.operation));
      continue;
    }
    const Interval time{std::max(item->start, counted), std::max(item->end, counted)};
    counted = time.end;
    if (timeline.owns(item)) collectives.push_back({i, time});
  }
  for (Run& run : collectives) {
    run.hidden = kernels.overlap(run.time);
    comm_ns += run.time.length();
    hidden_ns += run.hidden;
  }
}

void TotalsAccount::add(const Timeline& timeline, TraceSummary& trace) {
  std::vector<Kernel*> by_signature(timeline.signatures);
  for (Index i = 0; i < timeline.work.size(); ++i) {
    const Work& item = timeline.work[i];
    if (!timeline.owns(item)) continue;
    const bool opens_graph = timeline.has_graphs && item.call != kNoIndex && timeline.calls[item.call].work == i &&
                             timeline.calls[item.call]->graph != 0;
    trace.graphs += opens_graph || item->kind == OperationKind::graph ? 1 : 0;
    trace.memsets += item->kind == OperationKind::memset ? 1 : 0;
    if (item->kind == OperationKind::copy) {
      ++trace.copies;
      const MemoryKind host = item->crosses_link() ? host_memory_of(*item.operation) : MemoryKind::unknown;
      CopyTotal& total =
          copies_.try_emplace({item->direction, host}, CopyTotal{item->direction, host, 0, 0, 0}).first->second;
      ++total.count;
      total.total_ns += item->duration();
      total.bytes = *total.bytes + *item->bytes;  // One unknown size makes the sum unknown.
    }
    if (!computes(*item.operation)) continue;
    Kernel*& total = by_signature[item.signature];
    if (total == nullptr) total = &kernels_[timeline.kinds[item.signature]];
    total->name = item->name;
    ++total->count;
    total->total_ns += item->duration();
    if (item->duration() > total->longest) total->shape = item->shape;
    total->longest = std::max(total->longest, item->duration());
    if (item->kind != OperationKind::kernel) continue;
    ++trace.kernels;
    trace.kernel_ns += item->duration();
  }
  const Overlap overlap(timeline);
  trace.comm_ns += overlap.comm_ns;
  trace.comm_hidden_ns += overlap.hidden_ns;
  trace.span_ns += timeline.traced.overlap(timeline.span);
  trace.busy_ns += timeline.busy.overlap(timeline.span);
  trace.untraced_ns += timeline.untraced.overlap(
      {timeline.under_way ? timeline.segment.own.start : -kForever, timeline.segment.own.end});
  add_ranges(timeline);
}

/// A range holds the work that any thread of its process launched while it was open: autograd's thread launches the
/// work of a range that the main thread opened.
void TotalsAccount::add_ranges(const Timeline& timeline) {
  if (timeline.recording.ranges.empty()) return;
  struct Launches {
    std::vector<Nanos> times;
    std::vector<Nanos> gpu_before{0};
  };
  std::map<ProcessId, Launches> by_process{{timeline.main_process, {}}};
  Launches& main = by_process.begin()->second;
  main.times.reserve(timeline.work.size());
  main.gpu_before.reserve(timeline.work.size() + 1);
  for (const Work& item : timeline.work) {
    if (item.call == kNoIndex || !timeline.owns(item)) continue;
    Launches& launches = item->process == timeline.main_process ? main : by_process[item->process];
    launches.times.push_back(timeline.calls[item.call]->start);
    launches.gpu_before.push_back(launches.gpu_before.back() + item->duration());
  }

  const IntervalSet& holes = timeline.untraced;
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
    RangeTotal& total = ranges_.try_emplace(range.name, RangeTotal{range.name}).first->second;
    total.gpu_ns += gpu_before(fresh.end) - gpu_before(fresh.start);
    if (!timeline.segment.own.contains(range.start)) continue;
    ++total.count;
    total.host_ns += fresh.length() - holes.overlap(fresh);
  }
}

void TotalsAccount::report(TraceSummary& trace) const {
  for (const Kernel& total : largest_first(values_of(kernels_), &Kernel::total_ns)) trace.top_kernels.push_back(total);
  trace.copy_totals = largest_first(values_of(copies_), &CopyTotal::total_ns);
  trace.range_totals = largest_first(largest_first(values_of(ranges_), &RangeTotal::host_ns), &RangeTotal::gpu_ns);
}

}  // namespace gpuwhy
