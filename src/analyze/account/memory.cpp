#include "analyze/account/memory.hpp"

#include <array>

#include "analyze/account/idle_lines.hpp"
#include "base/text.hpp"

namespace gpuwhy {
namespace {

/// Growth of less than this is a cache settling.
constexpr double kNotableGrowthBytes = 64 << 20;

constexpr Nanos kHistorySlots = 8192;

/// JAX takes 75% of the card up front and TensorFlow nearly all, where no single tensor comes near this share.
constexpr double kPreallocatedShare = 0.3;

FrameId line_of_call(const Host& host, const Call& call, Nanos reach) {
  LineTally lines;
  host.blame(call, 1, lines, reach);
  return lines.top();
}

FrameId line_of_allocation(const Segment& segment, const Allocation& row) {
  const FrameId line = segment.host.stacks().where(segment.host.site_of(row));
  const Index call = line == FrameId::none ? segment.calls.find(row.process, row.correlation) : kNoIndex;
  return call != kNoIndex ? line_of_call(segment.host, segment.recording.calls[call], 0) : line;
}

}  // namespace

bool ran_out_of_memory(const Call& call) {
  constexpr uint32_t kOutOfMemory = 2;  // As cudaErrorMemoryAllocation and as CUDA_ERROR_OUT_OF_MEMORY.
  return call.result == kOutOfMemory && (call.kind == CallKind::allocate || call.kind == CallKind::allocate_async);
}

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
  const Nanos slot = std::max<Nanos>(segment.extent.length() / kHistorySlots, 1);
  for (; !rows.empty() && rows.front()->time <= until; rows = rows.subspan(1)) {
    const Allocation& row = *rows.front();
    begin_parts(row.time);
    const bool selected = parts.empty() || (parts_begun_ > 0 && row.time <= parts[parts_begun_ - 1].end);
    if (row.release || !selected) describe_peak();
    ledger_.apply(row, row.release ? FrameId::none : line_of_allocation(segment, row));
    if (selected) consider_peak(row.time);
    if (!row.release) largest_block_ = std::max(largest_block_, row.bytes);
    if (!history_.empty() && history_.back().first / slot == row.time / slot) history_.pop_back();
    history_.emplace_back(row.time, ledger_.most_held().second);
  }
  begin_parts(std::min(until, segment.own.end));
}

void MemoryAccount::add(const Segment& segment, std::span<const Allocation* const> rows,
                        std::span<const Call* const> failures, Interval steady) {
  const auto find_growing_line = [&] {
    advance(segment, rows, steady.end);
    Tally<FrameId> lines;
    for (const auto& [address, block] : ledger_.live()) {
      if (block.time >= steady.start && block.line != FrameId::none) lines.add(block.line, block.bytes);
    }
    growing_line_ = lines.top();
  };
  const bool was_steady = steady.length() > 0 && steady.end >= segment.own.start;
  const bool fails_first = !failures.empty() && failures.back()->start < steady.end;
  if (was_steady && !fails_first) find_growing_line();
  if (!failures.empty()) {
    failures_ += failures.size();
    last_failure_ = *failures.back();
    advance(segment, rows, last_failure_.start);
    held_at_failure_ = ledger_.most_held().second;
    // A framework spends a while on that line afterwards, as it empties its cache or builds its exception.
    failure_line_ = line_of_call(segment.host, last_failure_, kMillisecond);
  }
  if (was_steady && fails_first) find_growing_line();
  advance(segment, rows, kForever);
}

void MemoryAccount::explain_peak(const Recording& recording, ProcessReport& report) const {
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

void MemoryAccount::find_growth(const Recording& recording, Interval steady, ProcessReport& report) const {
  std::array<uint64_t, 5> held{};
  for (size_t i = 0; i < held.size(); ++i) {
    const Nanos time = steady.start + (steady.length() / static_cast<Nanos>(held.size() - 1) * static_cast<Nanos>(i));
    const auto after = std::ranges::upper_bound(history_, time, {}, &std::pair<Nanos, uint64_t>::first);
    held[i] = after != history_.begin() ? after[-1].second : 0;
    if (i > 0 && held[i] <= held[i - 1]) return;
  }
  const auto growth = static_cast<double>(held.back() - held.front());
  if (growth < kNotableGrowthBytes) return;
  report.memory_remarks.push_back(Statement("memory.growth")
                                      .text("line", describe(recording, growing_line_))
                                      .bytes("from", held.front())
                                      .bytes("to", held.back())
                                      .bytes("each_second", ratio(growth * kSecond, steady.length())));
}

void MemoryAccount::report(const Recording& recording, Nanos origin, Interval steady, ProcessReport& report) {
  describe_peak();
  report.peak_device = peak_device_;
  report.peak_time = peak_time_;
  Tally<FrameId> lines;
  for (const auto& [place, bytes] : peak_lines_) {
    if (place.first == peak_device_ && place.second != FrameId::none && bytes > 0) lines.add(place.second, bytes);
  }
  report.peak_bytes_by_line = totals_of(lines);

  if (failures_ > 0) {
    report.memory_remarks.push_back(Statement("memory.exhausted")
                                        .text("call", recording.text(last_failure_.name))
                                        .text("line", describe(recording, failure_line_))
                                        .time("after", last_failure_.start - origin)
                                        .bytes("held", held_at_failure_)
                                        .count("failures", failures_));
  }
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
  find_growth(recording, steady, report);
}

}  // namespace gpuwhy
