// A collective's kernel starts when its own rank is ready, and ends when all have been served. So the ends of one
// collective coincide, which ties the hosts' clocks together; and its shortest run is that of the rank that came last,
// which gives the time of the transfer on any clock. Nothing rests on counting, since traces have holes.
#include <span>

#include "analyze/job/causes.hpp"
#include "analyze/job/limits.hpp"
#include "analyze/statistics.hpp"

namespace gpuwhy::job {
namespace {

/// A clock is fitted anew for each block of collectives, so that it may drift.
constexpr size_t kBlockSize = 32;
constexpr Nanos kBlockTime = kSecond;

/// The share of a block that must meet the other rank's. The rest may be with other groups, or be missing there.
constexpr double kLeastAgreement = 0.3;

using Block = std::span<const Collective>;

/// A rank's collectives by kind and end, on the job's clock.
using Ends = std::vector<std::pair<uint32_t, Nanos>>;

std::vector<Block> blocks_of(const std::vector<Collective>& all) {
  std::vector<Block> blocks;
  for (const Collective& collective : all) {
    const bool full =
        blocks.empty() || blocks.back().size() == kBlockSize ||
        (blocks.back().size() >= kBlockSize / 2 && collective.end - blocks.back().front().end > kBlockTime);
    if (full) blocks.emplace_back(&collective, 0);
    blocks.back() = {blocks.back().data(), blocks.back().size() + 1};
  }
  return blocks;
}

Nanos tolerance_for(Nanos spacing) { return std::clamp(spacing, limits::kSharpestEnd, limits::kLoosestEnd); }

/// The offset within `allowed` at which most of `block` ends with the other rank's. Steps repeat, so offsets that are
/// whole steps apart fit too, though less sharply. Of those that fit alike, it takes one near `likely`, or else the
/// nearest to `hint`.
std::optional<Nanos> fit(Block block, const Ends& other, Interval allowed, Nanos likely, Nanos hint) {
  std::vector<Nanos> offsets;
  std::vector<Nanos> spacings;
  for (const Collective& own : block) {
    if (&own != block.data()) spacings.push_back(own.end - (&own - 1)->end);
    for (auto end = std::ranges::lower_bound(other, std::pair(own.kind, own.end - allowed.end));
         end != other.end() && *end <= std::pair(own.kind, own.end - allowed.start); ++end) {
      offsets.push_back(own.end - end->second);
    }
  }
  std::ranges::sort(offsets);
  const Nanos width = tolerance_for(median(std::move(spacings)) / 8);
  const size_t needed =
      std::max(limits::kRecurring, static_cast<size_t>(kLeastAgreement * static_cast<double>(block.size())));

  std::vector<std::pair<double, Nanos>> fits;
  double best = 0;
  for (size_t first = 0, last = 0; first < offsets.size(); ++first) {
    const size_t before = last;
    while (last < offsets.size() && offsets[last] - offsets[first] <= width) ++last;
    if (last == before || last - first < needed) continue;
    const Nanos centre = offsets[(first + last) / 2];
    double sharpness = 0;
    for (size_t i = first; i < last; ++i)
      sharpness += 1 / (1 + ratio(std::abs(offsets[i] - centre), limits::kSharpestEnd));
    fits.emplace_back(sharpness, centre);
    best = std::max(best, sharpness);
  }
  if (fits.empty()) return std::nullopt;
  const auto merit = [&](const std::pair<double, Nanos>& candidate) {
    const auto [sharpness, offset] = candidate;
    const bool expected = std::abs(offset - likely) <= limits::kSynchronizedClocks && sharpness >= 0.8 * best;
    return std::tuple(expected, sharpness, -std::abs(offset - hint));
  };
  return std::ranges::max(fits, {}, merit).second;
}

/// How far a file's clock is ahead of the job's, from each of its own times on.
class Clock {
 public:
  /// The job's own.
  Clock() : offsets_{{-kForever, 0}} {}

  /// Nothing where the two have no collectives in common.
  static std::optional<Clock> fitted(const std::vector<Collective>& own, const Ends& other, Nanos likely);

  Nanos offset_at(Nanos time) const {
    const auto next = offsets_.upper_bound(time);
    return (next == offsets_.begin() ? next : std::prev(next))->second;
  }

 private:
  std::map<Nanos, Nanos> offsets_;
};

std::optional<Clock> Clock::fitted(const std::vector<Collective>& own, const Ends& other, Nanos likely) {
  const std::vector<Block> blocks = blocks_of(own);
  const Nanos hint = own.back().end - std::ranges::max(other, {}, &Ends::value_type::second).second;
  // The middle is the likeliest to be in both traces.
  for (const size_t seed : {(blocks.size() - 1) / 2, blocks.size() / 4, blocks.size() * 3 / 4}) {
    const auto first = fit(blocks[seed], other, {-kForever, kForever}, likely, hint);
    if (!first) continue;
    Clock clock;
    clock.offsets_ = {{blocks[seed].front().end, *first}};
    for (const size_t step : {size_t{1}, SIZE_MAX}) {
      Nanos offset = *first;
      Nanos fitted_at = blocks[seed].front().end;
      for (size_t i = seed + step; i < blocks.size(); i += step) {
        const Nanos time = blocks[i].front().end;
        const Nanos reach = limits::kSynchronizedClocks + (std::abs(time - fitted_at) / limits::kDriftDivisor);
        if (const auto next = fit(blocks[i], other, {offset - reach, offset + reach}, offset, offset)) {
          offset = *next;
          fitted_at = time;
        }
        clock.offsets_[time] = offset;
      }
    }
    return clock;
  }
  return std::nullopt;
}

Ends ends_of(const Rank& rank, const Clock& clock) {
  Ends ends;
  for (const Collective& own : rank.member.collectives) ends.emplace_back(own.kind, own.end - clock.offset_at(own.end));
  std::ranges::sort(ends);
  return ends;
}

Nanos typical_offset(const Rank& rank, const Clock& clock) {
  return clock.offset_at(rank.member.collectives[rank.member.collectives.size() / 2].end);
}

/// The ranks of one file share a clock. A file is tied to a rank that it may have collectives with: the first of its
/// host for tensor parallelism, the job's first for data parallelism, or its neighbour in a pipeline.
std::map<size_t, Clock> fit_clocks(const std::vector<Rank>& ranks) {
  std::vector<size_t> counts;
  for (const Rank& rank : ranks) {
    if (!rank.member.collectives.empty()) counts.push_back(rank.member.collectives.size());
  }
  if (counts.empty()) return {};
  const size_t usual = median(std::move(counts));
  const Rank* first =
      &*std::ranges::find_if(ranks, [&](const Rank& rank) { return rank.member.collectives.size() * 2 > usual; });
  std::map<size_t, Clock> clocks{{first->file, Clock()}};
  std::map<std::string, const Rank*> first_of_host{{first->member.host, first}};
  const Rank* previous = first;
  for (const Rank& rank : ranks) {
    if (rank.member.collectives.empty()) continue;
    const auto neighbour = first_of_host.find(rank.member.host);
    for (const Rank* other : {neighbour != first_of_host.end() ? neighbour->second : first, first, previous}) {
      if (clocks.contains(rank.file)) break;
      const Clock& known = clocks[other->file];
      const Nanos likely = other->member.host == rank.member.host ? typical_offset(*other, known) : 0;
      if (auto clock = Clock::fitted(rank.member.collectives, ends_of(*other, known), likely))
        clocks[rank.file] = std::move(*clock);
    }
    if (!clocks.contains(rank.file)) continue;
    first_of_host.try_emplace(rank.member.host, &rank);
    previous = &rank;
  }
  return clocks;
}

/// One rank's part in a collective.
struct Visit {
  Nanos end = 0;  ///< On the job's clock.
  Nanos tolerance = 0;
  const Collective* collective = nullptr;
  Rank* rank = nullptr;
};

Nanos length_of(const Visit& visit) { return visit.collective->end - visit.collective->start; }

void split(std::span<const Visit> meeting) {
  if (meeting.size() < 2) return;
  const Nanos shortest = length_of(std::ranges::min(meeting, {}, length_of));
  for (const Visit& visit : meeting) {
    // Where the exposed time lies is known for the tail. The rest is taken to be spread evenly before it.
    const Collective& own = *visit.collective;
    const double head = ratio(std::max<Nanos>(shortest - own.tail, 0), length_of(visit) - own.tail);
    const Nanos transfer =
        std::min(shortest, own.tail) + static_cast<Nanos>(head * static_cast<double>(own.exposed - own.tail));
    Rank& rank = *visit.rank;
    rank.matched = true;
    rank.transfer_ns += transfer;
    rank.waiting_ns += own.exposed - transfer;
    if (!own.steady) continue;
    rank.transfer += ratio(transfer, rank.member.compared_ns);
    rank.waiting += ratio(own.exposed - transfer, rank.member.compared_ns);
  }
}

}  // namespace

void match_collectives(std::vector<Rank>& ranks) {
  const std::map<size_t, Clock> clocks = fit_clocks(ranks);
  std::vector<Visit> visits;
  for (Rank& rank : ranks) {
    const std::vector<Collective>& all = rank.member.collectives;
    const auto clock = clocks.find(rank.file);
    if (all.empty() || clock == clocks.end()) continue;
    rank.clock_offset_ns = typical_offset(rank, clock->second);
    for (size_t i = 0; i < all.size(); ++i) {
      const Nanos spacing = std::min(i > 0 ? all[i].end - all[i - 1].end : kForever,
                                     i + 1 < all.size() ? all[i + 1].end - all[i].end : kForever);
      visits.push_back({all[i].end - clock->second.offset_at(all[i].end), tolerance_for(spacing / 4), &all[i], &rank});
    }
  }
  std::ranges::sort(visits, {}, [](const Visit& visit) { return std::pair(visit.collective->kind, visit.end); });

  std::vector<size_t> met_at(ranks.size(), SIZE_MAX);
  size_t first = 0;
  for (size_t i = 0; i < visits.size(); ++i) {
    const Visit& visit = visits[i];
    size_t& met = met_at[static_cast<size_t>(visit.rank - ranks.data())];
    const Visit& before = visits[i > 0 ? i - 1 : 0];
    if (met == first || visit.collective->kind != before.collective->kind ||
        visit.end - before.end > std::min(visit.tolerance, before.tolerance)) {
      split(std::span(visits).subspan(first, i - first));
      first = i;
    }
    met = first;
  }
  split(std::span(visits).subspan(first));
}

}  // namespace gpuwhy::job
