#include "analyze/account/exhaustion.hpp"

#include "analyze/account/tensors.hpp"
#include "base/text.hpp"
#include "memory/pile.hpp"

namespace gpuwhy {
namespace {

/// Emptying a cache waits for the GPU.
constexpr Nanos kLongestRetry = 5 * kSecond;

/// No context takes more, with its kernels and with what the driver keeps for itself.
constexpr double kLargestContext = 1.5 * (1U << 30U);

/// An allocator asks the driver for a little more than it was asked for.
constexpr double kLargestRounding = 256U << 20U;

/// Pinned memory is the host's.
bool found_no_memory(const Recording& recording, const Call& call) {
  constexpr uint32_t kOutOfMemory = 2;  // As cudaErrorMemoryAllocation and as CUDA_ERROR_OUT_OF_MEMORY.
  return call.result == kOutOfMemory && (call.kind == CallKind::allocate || call.kind == CallKind::allocate_async) &&
         !contains(recording.text(call.name), "Host");
}

template <class Row>
std::span<const Row> just_before(const std::vector<Row>& rows, Nanos time) {
  return rows_in(rows, {time - (3 * kSecond), time + 1});
}

/// A process that could not even make its context is taken to have tried the fullest GPU.
void add_the_card(const Recording& recording, Exhaustion& exhaustion, double held) {
  MemoryFailure& failure = exhaustion.failure;
  std::map<DeviceId, double> used;
  for (const Sample& sample : just_before(recording.samples, failure.time)) {
    if (sample.memory_used_bytes)
      used[sample.device] = *sample.memory_used_bytes + sample.memory_reserved_bytes.value_or(0);
  }
  if (failure.device == DeviceId::none && !used.empty())
    failure.device = std::ranges::max_element(used, {}, &std::pair<const DeviceId, double>::second)->first;
  const Reading total = recording.devices[failure.device].memory_bytes;
  const bool is_measured = failure.free_bytes.known();
  if (!is_measured && used.contains(failure.device)) failure.free_bytes = std::max(*total - used[failure.device], 0.0);
  const double others = *total - *failure.free_bytes - held - kLargestContext;
  exhaustion.others_bytes = known_when(others > 0, others);
  // A sample may be older than the process's own last allocations.
  exhaustion.capacity_bytes =
      std::fmin(*failure.limit_bytes,
                is_measured ? *failure.reserved_bytes + *failure.free_bytes : *total - std::fmax(others, 0));
  // With that much free, the allocator has met a limit of its own, whether or not it has told it.
  if (*failure.free_bytes >
      failure.requested_bytes.value_or(kLargestContext) + (is_measured ? kLargestRounding : kLargestContext)) {
    exhaustion.capacity_bytes = failure.limit_bytes;
    exhaustion.others_bytes = {};
  }
  for (const ProcessSample& sample : just_before(recording.process_samples, failure.time)) {
    if (sample.device == failure.device && sample.process != failure.process && others > 0 &&
        *sample.memory_bytes >= std::max(others / 2, held + kLargestContext))
      exhaustion.other_pid = sample.driver_pid;
  }
}

void add_allocations(const Ledger& ledger, bool has_looped, Exhaustion& exhaustion) {
  struct Line {
    double bytes = 0;
    uint32_t blocks = 0;
    uint64_t first = UINT64_MAX, last = 0;
  };
  std::map<FrameId, Line> lines;
  for (const auto& [address, block] : ledger.live()) {
    if (block.device != exhaustion.failure.device || block.line == FrameId::none) continue;
    Line& line = lines[block.line];
    line = {line.bytes + static_cast<double>(block.bytes), line.blocks + 1, std::min(line.first, block.serial),
            std::max(line.last, block.serial)};
  }
  for (const auto& [where, line] : lines) {
    exhaustion.contents.holders.push_back({.where = where, .bytes = line.bytes});
    if (has_looped && piles_up(line.blocks, line.first, line.last, ledger.serial()) &&
        line.bytes > exhaustion.pile.value_or(Pile{}).bytes)
      exhaustion.pile = {where, line.bytes};
  }
  exhaustion.contents.holders = largest_first(std::move(exhaustion.contents.holders), &MemoryHolder::bytes);
}

}  // namespace

FrameId line_of_call(const Host& host, const Call& call) {
  constexpr Nanos kUntilNextSample = 3 * kMillisecond;
  LineTally lines;
  host.blame(call, 1, lines, kUntilNextSample);
  return lines.top();
}

std::vector<Refused> refusals_in(const Segment& segment, ProcessId process, std::span<const Call* const> failed_calls) {
  const Recording& recording = segment.recording;
  std::vector<Refused> all;
  for (const MemoryFailure& failure : segment.owned(recording.memory_failures)) {
    if (failure.process == process) all.push_back({failure, segment.host.stacks().where(failure.stack)});
  }
  for (const Call* call : failed_calls) {
    const auto rows = rows_in(recording.memory_failures, {call->start, call->end + kSecond});
    if (!found_no_memory(recording, *call) || std::ranges::count(rows, process, &MemoryFailure::process) > 0) continue;
    all.push_back({{.time = call->start, .process = process}, line_of_call(segment.host, *call)});
  }
  return largest_first(std::move(all), [](const Refused& each) { return -each.failure.time; });
}

void ExhaustionAccount::add(const Segment& segment, const Refused& refused, const Ledger& ledger, bool has_looped) {
  const Recording& recording = segment.recording;
  Exhaustion exhaustion{.failure = refused.failure, .where = refused.where};
  MemoryFailure& failure = exhaustion.failure;
  if (failure.device == DeviceId::none) failure.device = ledger.most_held().first;
  const auto held = static_cast<double>(ledger.held(failure.device));
  if (!failure.live_bytes) failure.live_bytes = held;
  if (!failure.reserved_bytes) failure.reserved_bytes = held;
  add_the_card(recording, exhaustion, std::max(held, *failure.reserved_bytes));
  // With a late start, the rest may be this process's own.
  if (recording.fact(FactKey::attached, failure.process) == "late" && !refused.failure.reserved_bytes)
    exhaustion.others_bytes = {};

  Holdings rows;
  for (const Holding& row : recording.holdings) {
    if (row.time == failure.time && row.process == failure.process && row.occasion == Occasion::failure)
      rows.push_back(&row);
  }
  const Allocator allocator =
      framework_named(recording.fact(FactKey::framework, failure.process).value_or("")).allocator;
  if (!rows.empty()) {
    exhaustion.contents = contents_of(rows, segment.host.stacks(), recording);
    exhaustion.pile = pile_in(rows, segment.host.stacks());
  } else if (allocator != Allocator::preallocates) {
    add_allocations(ledger, has_looped, exhaustion);
  }

  const bool retries = allocator != Allocator::direct;
  auto& last = failure.framework != StringId::none ? of_framework_ : retries ? may_be_retried_ : of_driver_;
  const uint64_t count = &last == &may_be_retried_ || !last ? 1 : last->count + 1;
  if (!last || !rows.empty() || !last->contents.parts.weights) last = std::move(exhaustion);
  last->count = count;
}

void ExhaustionAccount::note_allocation(Nanos time, FrameId line) {
  if (!may_be_retried_) return;
  const FrameId failed = may_be_retried_->where;
  const bool is_same = line == failed || line == FrameId::none || failed == FrameId::none;
  if (!is_same || time - may_be_retried_->failure.time > kLongestRetry) {
    may_be_retried_->count += of_driver_ ? of_driver_->count : 0;
    of_driver_ = may_be_retried_;
  }
  may_be_retried_.reset();
}

// Where a framework's errors are heard, a call that failed with none was cuDNN's or XLA's, which tried for less.
std::optional<Exhaustion> ExhaustionAccount::report(const Recording& recording, bool hears_errors) const {
  if (of_framework_) return of_framework_;
  if (hears_errors && recording.ending() != Ending::failed) return std::nullopt;
  return may_be_retried_ || hears_errors ? may_be_retried_ : of_driver_;
}

}  // namespace gpuwhy
