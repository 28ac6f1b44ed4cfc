#include "analyze/account/memory.hpp"

#include "analyze/account/idle_lines.hpp"
#include "base/text.hpp"

namespace gpuwhy {
namespace {

/// JAX takes 75% of the card up front and TensorFlow nearly all, where no single tensor comes near this share.
constexpr double kPreallocatedShare = 0.3;

FrameId line_of_allocation(const Segment& segment, const Allocation& row) {
  const FrameId line = segment.host.stacks().where(segment.host.site_of(row));
  const Index call = line == FrameId::none ? segment.calls.find(row.process, row.correlation) : kNoIndex;
  return call != kNoIndex ? line_of_call(segment.host, segment.recording.calls[call]) : line;
}

}  // namespace

void MemoryAccount::consider_peak(Nanos time) {
  const auto [device, held] = ledger_.most_held();
  if (held <= peak_) return;
  std::tie(peak_device_, peak_, peak_time_, at_peak_) = std::tuple(device, held, time, true);
}

void MemoryAccount::describe_peak() {
  if (std::exchange(at_peak_, false)) peak_lines_ = ledger_.by_line();
}

/// Allocations outside the selection decide what is held inside it, but make no peak.
void MemoryAccount::advance(const Segment& segment, std::span<const Allocation* const>& rows, Nanos until) {
  const std::vector<Interval>& parts = segment.recording.selection;
  const auto begin_parts = [&](Nanos time) {
    for (; parts_begun_ < parts.size() && parts[parts_begun_].start < time; ++parts_begun_)
      consider_peak(parts[parts_begun_].start);
  };
  for (; !rows.empty() && rows.front()->time <= until; rows = rows.subspan(1)) {
    const Allocation& row = *rows.front();
    begin_parts(row.time);
    const bool selected = parts.empty() || (parts_begun_ > 0 && row.time <= parts[parts_begun_ - 1].end);
    if (row.release || !selected) describe_peak();
    const FrameId line = row.release ? FrameId::none : line_of_allocation(segment, row);
    ledger_.apply(row, line);
    if (selected) consider_peak(row.time);
    const auto held = static_cast<double>(ledger_.most_held().second);
    if (selected) add_level(levels_, {row.time, held, held}, segment.extent);
    if (row.release) continue;
    largest_block_ = std::max(largest_block_, row.bytes);
    exhaustion_.note_allocation(row.time, line);
  }
  begin_parts(std::min(until, segment.own.end));
}

void MemoryAccount::find_pile(Interval steady) {
  Tally<FrameId> lines;
  for (const auto& [address, block] : ledger_.live()) {
    if (block.time >= steady.start && block.line != FrameId::none) lines.add(block.line, block.bytes);
  }
  pile_ = {lines.top(), lines.total()};
}

void MemoryAccount::add(const Segment& segment, std::span<const Allocation* const> rows,
                        std::span<const Call* const> failed_calls, Interval steady) {
  tensors_.add(segment);
  const std::vector<Refused> refusals = refusals_in(segment, process_, failed_calls);
  for (const Refused& refused : refusals) {
    advance(segment, rows, refused.failure.time);
    exhaustion_.add(segment, refused, ledger_, steady.length() > 0);
  }
  if (steady.length() > 0 && steady.end >= segment.own.start) {
    advance(segment, rows, steady.end);
    find_pile(steady);
  }
  advance(segment, rows, kForever);
}

void MemoryAccount::explain_peak(const Recording& recording, ProcessReport& report) const {
  if (report.memory.live) return;
  if (const auto own = parse_integer<uint64_t>(recording.fact(FactKey::framework_peak_bytes, process_).value_or(""))) {
    report.memory_remarks.push_back(
        Statement("memory.live-peak")
            .text("counted_by", recording.fact(FactKey::framework_peak_name, process_).value_or(""))
            .bytes("peak", *own)
            .flag("earlier", recording.fact(FactKey::framework_peak_when, process_) == "earlier"));
    return;
  }
  const Framework& framework = framework_named(recording.fact(FactKey::framework, process_).value_or(""));
  const bool reserves =
      framework.allocator == Allocator::preallocates
          ? ratio(largest_block_, recording.devices[peak_device_].memory_bytes.value_or(0)) >= kPreallocatedShare
          : framework.allocator == Allocator::caches &&
                !recording.fact("env." + std::string(framework.cache_switch), process_);
  if (peak_ > 0 && reserves)
    report.memory_remarks.push_back(Statement("memory.reserved").text("framework", framework.name));
}

void MemoryAccount::report(const Recording& recording, const StackReader& stacks, Interval steady,
                           ProcessReport& report) {
  describe_peak();
  report.peak_device = peak_device_;
  report.peak_time = peak_time_;
  MemoryReport& memory = report.memory;
  memory = {.exhaustion = exhaustion_.report(recording, tensors_.has_samples()),
            .levels = levels_,
            .pile = pile_,
            .steady = steady};
  tensors_.report(recording, stacks, memory);

  Tally<FrameId> lines;
  for (const MemoryHolder& holder :
       memory.live ? std::span(memory.live->contents.holders) : std::span<MemoryHolder>()) {
    if (holder.where != FrameId::none) lines.add(holder.where, holder.bytes);
  }
  for (const auto& [place, bytes] : lines.empty() ? peak_lines_ : Ledger::ByLine()) {
    if (place.first == peak_device_ && place.second != FrameId::none && bytes > 0) lines.add(place.second, bytes);
  }
  report.peak_bytes_by_line = totals_of(lines);

  const Process& process = recording.processes[process_];
  if (process.allocations_complete && !recording.has_lost(LossKind::damaged_chunks) &&
      !recording.has_lost(LossKind::discarded_allocations)) {
    report.peak_allocated_bytes = peak_;
  } else {
    const bool late = process.tracer_worked && recording.fact(FactKey::attached, process_) == "late";
    if (peak_ > 0) report.peak_lower_bound_bytes = peak_;
    if (late || peak_ > 0) report.memory_remarks.emplace_back(late ? "memory.attached-late" : "memory.lower-bound");
  }
  explain_peak(recording, report);
}

}  // namespace gpuwhy
