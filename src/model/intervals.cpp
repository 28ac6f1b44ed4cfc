#include "model/intervals.hpp"

#include <algorithm>

namespace gpuwhy {

IntervalSet::IntervalSet(std::vector<Interval> intervals) {
  std::ranges::sort(intervals, {}, &Interval::start);
  for (const Interval& interval : intervals) append(interval);
}

void IntervalSet::append(Interval interval) {
  if (interval.length() <= 0) return;
  if (intervals_.empty() || interval.start > intervals_.back().end) {
    intervals_.push_back(interval);
    before_.push_back(before_.back() + interval.length());
  } else if (interval.end > intervals_.back().end) {
    before_.back() += interval.end - intervals_.back().end;
    intervals_.back().end = interval.end;
  }
}

Nanos IntervalSet::length_before(Nanos time) const {
  const auto next = std::ranges::upper_bound(intervals_, time, {}, &Interval::end);
  const Nanos whole = before_[static_cast<size_t>(next - intervals_.begin())];
  return next != intervals_.end() && time > next->start ? whole + time - next->start : whole;
}

Nanos IntervalSet::overlap(Interval interval) const {
  return interval.length() > 0 ? length_before(interval.end) - length_before(interval.start) : 0;
}

IntervalSet IntervalSet::intersect(const IntervalSet& other) const {
  IntervalSet common;
  for (auto a = begin(), b = other.begin(); a != end() && b != other.end();) {
    common.append({std::max(a->start, b->start), std::min(a->end, b->end)});
    ++(a->end < b->end ? a : b);
  }
  return common;
}

IntervalSet IntervalSet::subtract(const IntervalSet& other) const {
  IntervalSet rest;
  auto cut = other.begin();
  for (Interval piece : intervals_) {
    while (cut != other.end() && cut->end <= piece.start) ++cut;
    for (auto next = cut; next != other.end() && next->start < piece.end; ++next) {
      rest.append({piece.start, next->start});
      piece.start = next->end;
    }
    rest.append(piece);
  }
  return rest;
}

}  // namespace gpuwhy
