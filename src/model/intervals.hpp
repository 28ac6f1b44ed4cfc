#pragma once

#include <vector>

#include "model/types.hpp"

namespace gpuwhy {

/// A set of times, as sorted intervals that neither touch nor are empty.
class IntervalSet {
 public:
  IntervalSet() = default;
  explicit IntervalSet(std::vector<Interval> intervals);

  /// Adds an interval that starts no earlier than the last one added.
  void append(Interval interval);

  Nanos length() const { return before_.back(); }
  Nanos overlap(Interval interval) const;
  bool contains(Nanos time) const { return overlap({time, time + 1}) > 0; }
  bool empty() const { return intervals_.empty(); }

  IntervalSet intersect(const IntervalSet& other) const;
  IntervalSet subtract(const IntervalSet& other) const;

  const std::vector<Interval>& intervals() const { return intervals_; }
  auto begin() const { return intervals_.begin(); }
  auto end() const { return intervals_.end(); }

 private:
  Nanos length_before(Nanos time) const;

  std::vector<Interval> intervals_;
  std::vector<Nanos> before_{0};  ///< The total length of the intervals before each one, then of all.
};

}  // namespace gpuwhy
