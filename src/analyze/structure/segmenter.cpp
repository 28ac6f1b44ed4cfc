#include "analyze/structure/segmenter.hpp"

#include <map>

#include "model/stretches.hpp"

namespace gpuwhy {
namespace {

/// The host runs about a thousand launches ahead of the GPU at most, with a few calls for each.
template <class Row>
constexpr size_t kMargin = std::is_same_v<Row, Operation> ? 2048 : 8192;

size_t bytes_in(const Recording& recording, Interval time) {
  size_t bytes = 0;
  for_each_event_table(recording,
                       [&](int, const char*, const auto& rows) { bytes += rows_in(rows, time).size_bytes(); });
  return bytes;
}

/// The earliest time by which the rows from `start` on take `bytes`; `kForever` if they never do.
Nanos time_to_fill(const Recording& recording, Nanos start, size_t bytes) {
  Interval range{start, kForever};
  while (range.length() > 1) {
    const Nanos middle = range.start + (range.length() / 2);
    (bytes_in(recording, {start, middle}) < bytes ? range.start : range.end) = middle;
  }
  return range.end;
}

template <class Row>
size_t count_before(const std::vector<Row>& rows, Nanos time) {
  return rows_in(rows, {-kForever, time}).size();
}

/// Gives `rest` the rows from `cut` on, and their leading margin.
template <class Row>
void copy_rest(const std::vector<Row>& rows, Nanos cut, std::vector<Row>& rest) {
  const size_t before = count_before(rows, cut);
  const std::span old(rows.data(), before - std::min(before, kMargin<Row>));
  std::map<DeviceId, const Row*> latest;
  if constexpr (std::is_same_v<Row, Operation>) {
    const Row** known = nullptr;
    for (const Row& row : std::span(rows.data(), before)) {
      if (known == nullptr || (*known)->device != row.device)
        known = &latest.try_emplace(row.device, &row).first->second;
      if (row.end >= (*known)->end) *known = &row;
    }
  }
  std::vector<const Row*> staying;
  for (const auto& [device, row] : latest) {
    if (row < old.data() + old.size() && when(*row).end <= cut) staying.push_back(row);
  }
  for (const Row& row : old) {
    if (when(row).end > cut && staying.size() < kMargin<Row> + latest.size()) staying.push_back(&row);
  }
  std::sort(staying.begin(), staying.end());  // NOLINT(bugprone-nondeterministic-pointer-iteration-order): of one array
  rest.clear();
  for (const Row* row : staying) rest.push_back(*row);
  rest.insert(rest.end(), rows.begin() + std::ssize(old), rows.end());
}

}  // namespace

bool Segmenter::fits(const Recording& recording, size_t segment_bytes) {
  return bytes_in(recording, kAllTime) < 2 * segment_bytes;
}

void Segmenter::add(const Recording& stretch) {
  for (Nanos start = -kForever; start < kForever;) {
    const Interval slice{start, time_to_fill(stretch, start, (budget_ / 8) + 1)};
    // Room that stays unused costs nothing, while a table that grows is copied and held twice.
    for_each_event_table_of_two(stretch, pending_, [&]<class Row>(const std::vector<Row>& rows, std::vector<Row>& all) {
      if (!rows.empty()) all.reserve(3 * budget_ / sizeof(Row));
    });
    append_events(pending_, stretch, slice);
    while (cut()) {
    }
    start = slice.end;
  }
}

bool Segmenter::cut() {
  if (bytes_in(pending_, {start_, kForever}) <= budget_) return false;
  const bool first = start_ == -kForever;
  Interval own{start_, time_to_fill(pending_, start_, first ? budget_ + (budget_ / 3) : budget_)};
  const bool near_end = own.end + (own.length() / 2) > extent_.end;
  const Nanos seen = time_to_fill(pending_, start_,
                                  first      ? 2 * budget_
                                  : near_end ? budget_ + (budget_ / 2)
                                             : budget_ + (budget_ / 16) + 1);
  if (seen == kForever) return false;
  // Just after an operation has started, so that the gap which follows it lies in one segment with its samples.
  if (const auto work = rows_in(pending_.operations, {time_to_fill(pending_, start_, budget_ / 2), own.end});
      !work.empty())
    own.end = work.back().start + 1;
  for_each_event_table_of_two(pending_, rest_, [&]<class Row>(std::vector<Row>& rows, std::vector<Row>& rest) {
    copy_rest(rows, own.end, rest);
    rows.resize(std::min(count_before(rows, own.end) + kMargin<Row>, count_before(rows, seen)));
  });
  sink_(own, pending_);
  clear_events(pending_);
  append_events(pending_, rest_);
  start_ = own.end;
  return true;
}

void Segmenter::finish() { sink_({start_, kForever}, pending_); }

}  // namespace gpuwhy
