#include "model/intervals.hpp"

#include <bitset>

#include "property.hpp"

namespace gpuwhy {
namespace {

constexpr Nanos kSpan = 64;
using Ticks = std::bitset<kSpan>;

std::vector<Interval> any_intervals() {
  std::vector<Interval> intervals(any_between<size_t>(0, 6));
  for (Interval& interval : intervals) {
    interval.start = any_between<Nanos>(0, kSpan);
    interval.end = any_between<Nanos>(interval.start, kSpan);
  }
  return intervals;
}

template <class Intervals>
Ticks ticks_of(const Intervals& intervals) {
  Ticks ticks;
  for (const Interval interval : intervals) {
    for (Nanos time = interval.start; time < interval.end; ++time) ticks.set(static_cast<size_t>(time));
  }
  return ticks;
}

TEST(IntervalSet, AgreesWithASetOfTicks) {
  for_all([] {
    const std::vector<Interval> a = any_intervals();
    const std::vector<Interval> b = any_intervals();
    const IntervalSet set(a);
    RC_ASSERT(static_cast<size_t>(set.length()) == ticks_of(a).count());
    RC_ASSERT(ticks_of(set.intersect(IntervalSet(b))) == (ticks_of(a) & ticks_of(b)));
    RC_ASSERT(ticks_of(set.subtract(IntervalSet(b))) == (ticks_of(a) & ~ticks_of(b)));
    for (const Interval part : b) {
      RC_ASSERT(static_cast<size_t>(set.overlap(part)) == (ticks_of(a) & ticks_of(std::vector{part})).count());
    }
  });
}

TEST(IntervalSet, JoinsIntervalsThatTouch) {
  const std::vector<Interval> joined{{0, 9}};
  EXPECT_EQ(IntervalSet({{5, 9}, {0, 5}, {20, 20}}).intervals(), joined);
}

}  // namespace
}  // namespace gpuwhy
