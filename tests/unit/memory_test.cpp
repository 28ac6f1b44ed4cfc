#include <gmock/gmock.h>

#include "analyze/causes/growth.hpp"
#include "memory/caching_allocator.hpp"
#include "memory/error_text.hpp"
#include "trace/memory/attention.hpp"

namespace gpuwhy {
namespace {

constexpr uint64_t kMiB = 1U << 20U;

TEST(CachingAllocator, ReservesSegmentsOfThreeSizes) {
  CachingAllocator allocator(1000 * kMiB);
  std::vector<uint64_t> reserved;
  for (const uint64_t bytes : {uint64_t{4}, kMiB, 3 * kMiB, 9 * kMiB, 31 * kMiB}) {
    EXPECT_TRUE(allocator.allocate(bytes));
    reserved.push_back(allocator.reserved() / kMiB);
  }
  EXPECT_THAT(reserved, testing::ElementsAre(2, 2, 22, 22, 54));
}

TEST(CachingAllocator, ASmallBlockPinsALargeSegment) {
  CachingAllocator allocator(150 * kMiB);
  allocator.release(allocator.allocate(100 * kMiB).value_or(0));
  const uint64_t small = allocator.allocate(2 * kMiB).value_or(0);
  EXPECT_FALSE(allocator.allocate(120 * kMiB));
  allocator.release(small);
  EXPECT_TRUE(allocator.allocate(120 * kMiB));
  EXPECT_EQ(allocator.reserved(), 120 * kMiB);
}

TEST(ErrorText, GivesTheSizeInEachFrameworksWords) {
  EXPECT_EQ(requested_in("CUDA out of memory. Tried to allocate 2.50 GiB. GPU 0 has"), Reading(2560.0 * kMiB));
  EXPECT_EQ(requested_in("RESOURCE_EXHAUSTED: Out of memory while trying to allocate 3.00MiB."), Reading(3.0 * kMiB));
  EXPECT_EQ(requested_in("Out of memory allocating 1,048,576 bytes (allocated so far: 5 bytes)."), Reading(1.0 * kMiB));
  EXPECT_FALSE(requested_in("CUDA error: out of memory"));
}

/// A level each tenth of a second, for 100 s.
std::optional<causes::Growth> growth_of(double (*mib_at)(double second)) {
  std::vector<MemoryLevel> levels;
  for (Nanos time = 0; time <= 100 * kSecond; time += kSecond / 10) {
    const double bytes = mib_at(static_cast<double>(time) / kSecond) * kMiB;
    levels.push_back({time, bytes, bytes});
  }
  return causes::find_growth(levels, {0, 100 * kSecond});
}

TEST(Growth, HasItsRateUnderStepsThatAreFarHigher) {
  const auto growth = growth_of([](double at) { return 1000 + (5 * at) + (2000 * std::fmod(at, 2.5)); });
  EXPECT_NEAR(growth.value_or(causes::Growth{}).bytes_per_s() / kMiB, 5, 0.5);
}

TEST(Growth, IsFoundWhereItBeginsLateOrComesInStairs) {
  EXPECT_TRUE(growth_of([](double at) { return 1000 + (100 * std::max(at - 95, 0.0)); }));
  EXPECT_TRUE(growth_of([](double at) { return 1000 + (200 * std::floor(at / 18)); }));
}

TEST(Growth, IsNeitherABufferThatFillsNorACacheThatIsDroppedNorAFirstStep) {
  EXPECT_FALSE(growth_of([](double at) { return 1000 + (20 * std::min(at, 80.0)); }));
  EXPECT_FALSE(growth_of([](double at) { return 1000 + (100 * std::fmod(at, 25.1)); }));
  EXPECT_FALSE(growth_of([](double at) { return at < 1 ? 1000 : 3000 + (at / 10); }));
}

TEST(Attention, FollowsAllAfterNewsAndThenKeepsToItsBudget) {
  trace::Attention attention;
  const auto followed_in_period = [&](uint64_t live) {
    int followed = 0;
    for (int i = 0; i < 10'000; ++i) {
      followed += attention.on_allocation(4 * kMiB, live) != trace::Attention::Choice::skip ? 1 : 0;
      attention.on_release();
    }
    attention.next_period();
    return followed;
  };
  EXPECT_GT(followed_in_period(100 * kMiB), 4000);
  int steady = 0;
  for (int period = 0; period < 100; ++period) steady += followed_in_period(100 * kMiB);
  EXPECT_LE(steady, 100 * 150);
  EXPECT_GT(followed_in_period(110 * kMiB), 4000);
}

}  // namespace
}  // namespace gpuwhy
