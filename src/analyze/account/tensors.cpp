#include "analyze/account/tensors.hpp"

#include <ranges>

#include "analyze/account/batch_factor.hpp"
#include "analyze/operators/tasks.hpp"

namespace gpuwhy {
namespace {

/// The holdings of a lower moment say too little of the peak.
constexpr double kNearPeak = 0.9;

/// Of the pool that `sample` is from.
std::map<Nanos, Holdings> moments_of(const Recording& recording, const TensorSample& sample, Occasion occasion) {
  std::map<Nanos, Holdings> moments;
  for (const Holding& row : recording.holdings) {
    if (row.process == sample.process && row.device == sample.device && row.occasion == occasion)
      moments[row.time].push_back(&row);
  }
  return moments;
}

// Steps repeat, so the peak of the whole run stands for that of a selection which comes as high.
Contents contents_at_peak(const Recording& recording, const StackReader& stacks, const TensorSample& sample,
                          double peak) {
  const std::map<Nanos, Holdings> moments = moments_of(recording, sample, Occasion::peak);
  for (const Holdings& rows : moments | std::views::reverse | std::views::values) {
    double all = 0;
    for (const Holding* row : rows) all += static_cast<double>(row->bytes);
    if (all > peak || all < kNearPeak * peak) continue;
    Contents contents = contents_of(rows, stacks, recording);
    contents.parts.other = *contents.parts.other + peak - all;
    contents.unfollowed_bytes += peak - all;
    return contents;
  }
  MemoryParts parts{sample.weights_bytes, sample.gradients_bytes, sample.optimizer_bytes, sample.activations_bytes};
  const double rest = peak - *parts.weights - *parts.gradients - *parts.optimizer - *parts.activations;
  parts.other = known_when(rest >= 0, rest);
  return {parts};
}

}  // namespace

void add_level(std::vector<MemoryLevel>& levels, MemoryLevel level, Interval extent) {
  constexpr Nanos kSlots = 8192;
  const Nanos slot = std::max<Nanos>(extent.length() / kSlots, 1);
  if (!levels.empty() && levels.back().time / slot == level.time / slot) {
    level.least = std::min(level.least, levels.back().least);
    levels.pop_back();
  }
  levels.push_back(level);
}

Contents contents_of(const Holdings& rows, const StackReader& stacks, const Recording& recording) {
  Tally<MemoryPart> parts;
  Tally<std::tuple<MemoryPart, std::string, FrameId>> holders;
  for (const Holding* row : rows) {
    parts.add(row->part, row->bytes);
    if (row->blocks > 0)
      holders.add({row->part, fold_layers(recording.text(row->module)), stacks.where(row->stack)}, row->bytes);
  }
  const auto bytes = [&](MemoryPart part) { return std::round(parts.share(part) * parts.total()); };
  Contents contents{{bytes(MemoryPart::weights), bytes(MemoryPart::gradients), bytes(MemoryPart::optimizer),
                     bytes(MemoryPart::activations), bytes(MemoryPart::other)}};
  contents.unfollowed_bytes = parts.total() - holders.total();
  for (const auto& [key, sum] : holders.ranked())
    contents.holders.push_back({std::get<0>(key), std::get<1>(key), std::get<2>(key), sum});
  return contents;
}

// One round's share is what any step needs. A graph holds the results of many operators, and a list or a cache of few.
std::optional<Pile> pile_in(const Holdings& rows, const StackReader& stacks) {
  Tally<FrameId> lines;
  Tally<MemoryPart> parts;
  std::map<StackId, double> of_one_operator;
  Tally<uint32_t> rounds;
  for (const Holding* row : rows) {
    if (row->rounds < 2) continue;
    const double kept = static_cast<double>(row->bytes) * (1 - ratio(1, row->rounds));
    lines.add(stacks.where(row->stack), kept);
    parts.add(row->part, kept);
    of_one_operator[row->stack] += kept * std::min(ratio(row->rounds, row->blocks), 1.0);
    rounds.add(row->rounds, kept);
  }
  if (lines.empty()) return std::nullopt;
  const bool is_varied =
      std::ranges::all_of(of_one_operator, [&](const auto& place) { return place.second < 0.9 * lines.total(); });
  return Pile{lines.top(), lines.total(), rounds.median(), parts.top() == MemoryPart::activations && is_varied};
}

void TensorAccount::add(const Segment& segment) {
  const Recording& recording = segment.recording;
  for (const TensorSample& sample : segment.owned(recording.tensor_samples)) {
    if (sample.process != process_ || !sample.live_bytes) continue;
    const auto [entry, added] = pools_.try_emplace({sample.framework, sample.device});
    Pool& pool = entry->second;
    for (const TensorEvent& event : added ? std::span(recording.tensor_events) : std::span<const TensorEvent>()) {
      if (event.process == process_ && event.device == sample.device) pool.replay_ends = event.time;
    }
    const double most = sample.most_bytes.value_or(*sample.live_bytes);
    if (const double peak = recording.selection.empty() ? std::fmax(most, *sample.peak_bytes) : most;
        peak > pool.peak || added) {
      pool.peak = peak;
      pool.at_peak = sample;
    }
    pool.reserved = std::fmax(*pool.reserved, *sample.reserved_bytes);
    pool.room = std::fmin(*pool.room, *sample.room_bytes);
    pool.limit = sample.limit_bytes;
    if (pool.levels.empty() || pool.levels.back().time < pool.replay_ends) pool.reserved_in_replay = pool.reserved;
    add_level(pool.levels, {sample.time, sample.least_bytes.value_or(*sample.live_bytes), *sample.live_bytes},
              segment.extent);
  }
}

void TensorAccount::report(const Recording& recording, const StackReader& stacks, MemoryReport& report) const {
  if (pools_.empty()) return;
  const Pool& pool = std::ranges::max_element(pools_, {}, [](const auto& entry) { return entry.second.peak; })->second;
  const TensorSample& sample = pool.at_peak;
  LiveMemory live{.framework = recording.text(sample.framework),
                  .device = sample.device,
                  .peak_bytes = pool.peak,
                  .is_sampled = !sample.most_bytes && (!sample.peak_bytes || !recording.selection.empty()),
                  .reserved_bytes = pool.reserved,
                  .capacity_bytes = std::fmin(*pool.room, *pool.limit),
                  .is_limited = pool.limit && !(*pool.room < *pool.limit)};
  if (sample.most_bytes) live.contents = contents_at_peak(recording, stacks, sample, pool.peak);
  const double cached = *sample.reserved_bytes - pool.peak;
  live.contents.parts.cached = known_when(cached >= 0, cached);
  if (sample.most_bytes && !report.exhaustion && recording.selection.empty())
    live.batch_factor = batch_factor(recording, process_, live, pool.reserved_in_replay);
  report.live = std::move(live);
  report.levels = pool.levels;
  if (sample.most_bytes || framework_named(report.live->framework).allocator == Allocator::preallocates)
    report.pile.reset();
  const IntervalSet selection(recording.selection);
  for (const auto& [time, rows] : moments_of(recording, sample, Occasion::growth)) {
    if (!selection.empty() && !selection.contains(time)) continue;
    const auto pile = pile_in(rows, stacks);
    if (pile && (!report.pile || pile->bytes > report.pile->bytes)) report.pile = pile;
  }
}

}  // namespace gpuwhy
