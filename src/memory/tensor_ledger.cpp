#include "memory/tensor_ledger.hpp"

#include <ranges>
#include <utility>

#include "memory/caching_allocator.hpp"
#include "memory/pile.hpp"

namespace gpuwhy {
namespace {

constexpr size_t kMostEvents = 200'000;

/// Few operators allocate more often or for longer, so a place that does is a loop of one line.
constexpr uint32_t kMostInOneCall = 4;
constexpr Nanos kLongestCall = 5 * kMillisecond;

/// By then, what a block was for has shown.
constexpr Nanos kHindsight = 10 * kSecond;

constexpr size_t kMostPiles = 64;

}  // namespace

// An optimizer that is given a closure runs the forward pass inside its step, but with gradients on.
TensorLedger::Origin TensorLedger::origin_of(const Recording& recording, const Made& made) {
  const auto [entry, added] = stacks_.try_emplace(made.stack);
  auto& [roles, has_user] = entry->second;
  for (const FrameId frame : added ? frames_in(recording, made.stack) : std::vector<FrameId>()) {
    roles.add(roles_of(recording, frame));
    has_user |= recording.frames[frame].user;
  }
  if (made.in_backward) return made.records_gradients && roles.has(Role::model) ? Origin::model : Origin::backward;
  if (roles.has(Role::model)) return Origin::model;
  if (roles.has(Role::restoring_state) || (roles.has(Role::updating) && !made.records_gradients))
    return Origin::optimizer;
  return roles.has(Role::setting_up) || roles.has(Role::loading_weights) ? Origin::building : Origin::elsewhere;
}

TensorLedger::Group& TensorLedger::enter_group(const Recording& recording, const Made& made) {
  const Origin origin = origin_of(recording, made);
  Group& group =
      groups_.try_emplace({made.site, made.module, origin}, Group{made.stack, made.module, origin}).first->second;
  if (made.is_out_of_order) return group;
  const bool comes_back = std::exchange(last_group_, &group) != &group;
  // With no name for the module, its first group may have come back only as the next layer.
  if (origin != Origin::model) {
    first_in_model_ = nullptr;
  } else if (first_in_model_ == nullptr || (first_in_model_ == &group && comes_back && made.module != StringId::none)) {
    first_in_model_ = &group;
    ++model_calls_;
  }
  group.in_a_row = comes_back ? 0 : group.in_a_row + 1;
  const bool has_paused = made.time - std::exchange(group.last_made, made.time) > kLongestCall;
  if (origin == Origin::model ? std::exchange(group.model_call, model_calls_) != model_calls_
                              : has_paused || group.in_a_row % kMostInOneCall == 0)
    ++group.round;
  group.recurs |= group.has_released;
  return group;
}

// The backward pass begins by making a gradient of ones, on the thread and the line that asked for it.
void TensorLedger::allocate(const Recording& recording, const Made& made) {
  release(made.time, made.address, false);
  start_ = start_.value_or(made.time);
  if (made.in_backward && !in_backward_) {
    ++backward_passes_;
    if (made.is_of_all || backward_stack_ == StackId::none) backward_stack_ = last_stack_;
  }
  in_backward_ = made.in_backward;
  if (!made.in_backward) last_stack_ = made.stack;

  Group& group = enter_group(recording, made);
  const bool lacks_line = made.in_backward && !stacks_[made.stack].second;
  const auto block = std::make_shared<Block>(
      Block{.group = &group,
            .stack = lacks_line ? backward_stack_ : made.stack,
            .module = made.module,
            .bytes = made.bytes,
            .serial = ++serial_,
            .kind = (((uint64_t{made.site} << 8U) + (group.in_a_row % 256)) << 36U) ^ made.bytes,
            .round = group.round,
            .backward_pass = backward_passes_,
            .in_convolution = made.in_convolution});
  if (group.origin == Origin::building) weight_sizes_.insert(made.bytes);
  note_source(made, *block);
  insert(made.address, block, made.is_of_all);
  consider_peak(made.live);
}

// A batch that is made once looks like a data set, except that the model reads it whole.
void TensorLedger::note_source(const Made& made, const Block& block) {
  constexpr uint64_t kWidestElement = 8;
  const auto found = live_.find(made.source);
  if (found == live_.end()) return;
  Block& source = *found->second;
  if (made.is_copy && source.counted == MemoryPart::weights) weight_copies_.insert(block.kind);
  source.is_input |= block.group->origin == Origin::model && source.bytes / kWidestElement <= made.source_elements;
}

void TensorLedger::insert(uint64_t address, const BlockPointer& block, bool replays) {
  Group& group = *block->group;
  ++group.live[block->round];
  group.most_rounds = std::max(group.most_rounds, static_cast<uint32_t>(group.live.size()));
  live_[address] = block;
  followed_ += block->bytes;
  parts_[static_cast<size_t>(block->counted)] += block->bytes;
  count_as(*block, part_of(*block));
  if (replays && events_.size() < kMostEvents) {
    events_.push_back({now_, block, false});
    block->event = static_cast<uint32_t>(events_.size());
  }
}

void TensorLedger::count_as(Block& block, MemoryPart part) {
  parts_[static_cast<size_t>(std::exchange(block.counted, part))] -= block.bytes;
  parts_[static_cast<size_t>(part)] += block.bytes;
}

// A moment that is a little higher does not replace one of which far more was followed. The replay needs the steps
// after the peak too, since the cache's pieces settle only then.
void TensorLedger::consider_peak(uint64_t live) {
  if (followed_ >= period_high_.first) period_high_ = {followed_, parts_};
  const double score = (10 * static_cast<double>(live)) + static_cast<double>(followed_);
  if (score <= peak_.score) return;
  peak_ = {.score = score, .live = live, .serial = serial_, .time = now_, .is_written = false};
  if (score < score_of_events_ * 1.002) return;
  score_of_events_ = score;
  events_wanted_ = 2 * events_.size() + (4 * live_.size());
}

void TensorLedger::release(Nanos time, uint64_t address, bool in_backward) {
  now_ = time;
  const auto entry = live_.extract(address);
  if (!entry) return;
  Block& block = *entry.mapped();
  Group& group = *block.group;
  block.is_workspace = block.in_convolution && block.serial == serial_;
  if (group.origin == Origin::optimizer && !block.part) {
    group.was_brief = block.backward_pass == backward_passes_;
    block.part = group.was_brief ? MemoryPart::other : MemoryPart::optimizer;
  }
  if (group.origin == Origin::backward && in_backward && !block.part) block.part = MemoryPart::activations;
  // Whether its line recurs may show only in the next round.
  if (const MemoryPart part = part_of(block, true); group.origin != Origin::elsewhere || group.recurs)
    block.part = part;

  if (block.part == MemoryPart::gradients) cleared_pass_ = std::max(cleared_pass_, block.backward_pass);

  followed_ -= block.bytes;
  parts_[static_cast<size_t>(block.counted)] -= block.bytes;
  group.has_released = true;
  if (--group.live[block.round] == 0) group.live.erase(block.round);
  if (group.live.empty()) group.most_drained = std::max(group.most_drained, std::exchange(group.most_rounds, 0));
  if (block.event != 0) events_.push_back({time, entry.mapped(), true});
  if (block.serial <= peak_.serial && !peak_.is_written) peak_.freed.push_back(entry.mapped());
  block.round = UINT32_MAX;
}

void TensorLedger::adopt(uint64_t address, uint64_t bytes) {
  if (!live_.contains(address))
    insert(address, std::make_shared<Block>(Block{.group = &adopted_, .bytes = CachingAllocator::rounded(bytes)}),
           true);
}

void TensorLedger::identify(uint64_t address, MemoryPart part, StringId module) {
  const auto found = live_.find(address);
  if (found == live_.end()) return;
  Block& block = *found->second;
  block.part = part;
  block.module = module;
  count_as(block, part);
  if (part == MemoryPart::weights) weight_sizes_.insert(block.bytes);
}

// The allocator leaves a remainder of up to 1 MiB on a large block.
bool TensorLedger::has_size_of_weight(uint64_t bytes) const {
  const uint64_t slack = bytes > CachingAllocator::kLargestSmall ? CachingAllocator::kLargestSmall : 0;
  const auto nearest = weight_sizes_.lower_bound(bytes - slack);
  return nearest != weight_sizes_.end() && *nearest <= bytes + slack;
}

MemoryPart TensorLedger::part_of(const Block& block) const {
  return part_of(block, !in_backward_ || block.backward_pass != backward_passes_);
}

// A library's workspace is made by the first operator that needs it, and outlasts all that operator's later blocks.
MemoryPart TensorLedger::part_of(const Block& block, bool pass_is_over) const {
  if (block.part) return *block.part;
  const Group& group = *block.group;
  const bool lasts = group.round >= uint64_t{block.round} + kFewestRounds;
  switch (group.origin) {
    case Origin::building: return MemoryPart::weights;
    case Origin::optimizer: return group.was_brief ? MemoryPart::other : MemoryPart::optimizer;
    case Origin::model: return lasts && group.live.size() < kFewestRounds ? MemoryPart::other : MemoryPart::activations;
    case Origin::backward:
      if (block.backward_pass + kFewestRounds <= cleared_pass_) return MemoryPart::other;
      if (weight_sizes_.empty() ? pass_is_over : has_size_of_weight(block.bytes)) return MemoryPart::gradients;
      return pass_is_over ? MemoryPart::other : MemoryPart::activations;
    case Origin::elsewhere: break;
  }
  return group.recurs && !lasts ? MemoryPart::activations : MemoryPart::other;
}

void TensorLedger::add_parts(TensorSample& sample) {
  const auto high = std::exchange(period_high_, {followed_, parts_});
  const auto bytes = [&](MemoryPart part) { return static_cast<double>(high.second[static_cast<size_t>(part)]); };
  sample.weights_bytes = bytes(MemoryPart::weights);
  sample.optimizer_bytes = bytes(MemoryPart::optimizer);
  if (static_cast<double>(high.first) < 0.9 * *sample.most_bytes) return;
  sample.gradients_bytes = bytes(MemoryPart::gradients);
  sample.activations_bytes = bytes(MemoryPart::activations);
}

std::vector<const TensorLedger::Block*> TensorLedger::live_blocks(uint64_t until_serial) const {
  std::vector<const Block*> blocks;
  for (const auto& [address, block] : live_) {
    if (block->serial <= until_serial) blocks.push_back(block.get());
  }
  return blocks;
}

// `moment.bytes` are all that were live. A pile that was once as high and was then let go is no leak.
std::vector<Holding> TensorLedger::holdings(const std::vector<const Block*>& blocks, const Holding& moment,
                                            uint64_t serial) const {
  struct Span {
    uint64_t first = UINT64_MAX, last = 0;
  };
  std::unordered_map<const Group*, Span> spans;
  for (const Block* block : moment.occasion != Occasion::peak ? blocks : std::vector<const Block*>()) {
    Span& span = spans[block->group];
    span = {std::min(span.first, block->serial), std::max(span.last, block->serial)};
  }
  std::map<std::tuple<StackId, StringId, MemoryPart, bool>, Holding> rows;
  uint64_t followed = 0;
  for (const Block* block : blocks) {
    const MemoryPart part = part_of(*block);
    const auto rounds = static_cast<uint32_t>(block->group->live.size());
    const auto span = spans.find(block->group);
    const bool piles = span != spans.end() && (part == MemoryPart::activations || part == MemoryPart::other) &&
                       (block->group->origin == Origin::model || block->group->origin == Origin::elsewhere) &&
                       rounds > 2 * block->group->most_drained &&
                       piles_up(rounds, span->second.first, span->second.last, serial);
    Holding& row =
        rows.try_emplace({block->stack, block->module, part, piles},
                         Holding{moment.time, process_, device_, moment.occasion, part, block->stack, block->module})
            .first->second;
    row.bytes += block->bytes;
    ++row.blocks;
    row.rounds = std::max(row.rounds, piles ? rounds : 0);
    followed += block->bytes;
  }
  std::vector<Holding> all;
  all.reserve(rows.size() + 1);
  for (const auto& [key, row] : rows) all.push_back(row);
  if (moment.bytes > followed)
    all.push_back({moment.time, process_, device_, moment.occasion, {}, {}, {}, moment.bytes - followed});
  return all;
}

std::vector<Holding> TensorLedger::holdings_at(const MemoryFailure& failure) const {
  const auto live = static_cast<uint64_t>(failure.live_bytes.value_or(0));
  return holdings(live_blocks(serial_), {.time = failure.time, .occasion = Occasion::failure, .bytes = live}, serial_);
}

void TensorLedger::write_peak(Recording& recording) {
  if (std::exchange(peak_.is_written, true)) return;
  std::vector<const Block*> blocks = live_blocks(peak_.serial);
  for (const BlockPointer& block : peak_.freed) blocks.push_back(block.get());
  std::ranges::copy(holdings(blocks, {.time = peak_.time, .bytes = peak_.live}, peak_.serial),
                    std::back_inserter(recording.holdings));
  peak_.freed = {};
}

void TensorLedger::write_piles(Recording& recording, Nanos time) const {
  std::map<std::pair<StackId, MemoryPart>, Holding> by_stack;
  for (const Holding& row : holdings(live_blocks(serial_), {.time = time, .occasion = Occasion::growth}, serial_)) {
    if (row.rounds == 0) continue;
    const auto [entry, added] = by_stack.try_emplace({row.stack, row.part}, row);
    if (added) continue;
    entry->second.module = StringId::none;
    entry->second.bytes += row.bytes;
    entry->second.blocks += row.blocks;
  }
  std::multimap<uint64_t, Holding, std::greater<>> largest;
  for (const auto& [key, row] : by_stack) largest.emplace(row.bytes, row);
  for (const auto& [bytes, row] : largest | std::views::take(kMostPiles)) recording.holdings.push_back(row);
}

// Autocast casts each weight, and the backward pass makes each gradient once more before it is cast or summed.
bool TensorLedger::scales(const Block& block, const std::set<uint64_t>& forward_sizes) const {
  const MemoryPart part = part_of(block);
  if (part != MemoryPart::activations) return part == MemoryPart::other && block.is_input;
  if (weight_copies_.contains(block.kind)) return false;
  return block.group->origin != Origin::backward || forward_sizes.contains(block.bytes) ||
         (!weight_sizes_.contains(block.bytes) && !weight_sizes_.contains(2 * block.bytes));
}

void TensorLedger::write_events(Recording& recording, Nanos until) {
  const size_t end = std::min(events_wanted_, events_.size());
  if (events_written_ >= end) return;
  std::set<uint64_t> forward_sizes;
  for (const Event& event : events_) {
    if (event.block->group->origin == Origin::model && scales(*event.block, {}))
      forward_sizes.insert(event.block->bytes);
  }
  for (; events_written_ < end && events_[events_written_].time <= until; ++events_written_) {
    const auto& [time, block, is_release] = events_[events_written_];
    recording.tensor_events.push_back({time, process_, device_, block->event, is_release ? 0 : block->bytes,
                                       !is_release && (block->is_workspace || scales(*block, forward_sizes)),
                                       !is_release && block->is_workspace});
  }
}

void TensorLedger::write_due(Recording& recording, Nanos now) {
  if (!start_ || now < next_write_) return;
  next_write_ = now + std::max(kSecond / 4, (now - *start_) / 8);
  write_piles(recording, now);
  if (now < next_peak_) return;
  next_peak_ = now + std::max(kHindsight, now - *start_);
  if (now - *start_ >= kHindsight) write_peak(recording);
  write_events(recording, now - kHindsight);
}

void TensorLedger::write_rest(Recording& recording) {
  write_peak(recording);
  write_events(recording, kForever);
}

}  // namespace gpuwhy
