#include <gtest/gtest.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <fstream>

#include "sample/procfs.hpp"
#include "sample/python.hpp"
#include "trace/clock.hpp"

namespace gpuwhy {
namespace {

TEST(PythonReader, SurvivesAFrameThatPointsToTheEndOfMemory) {
  std::array<Address, 32> frame{};  // Its first word is its caller.
  const auto state = reinterpret_cast<Address>(frame.data());
  PythonReader reader(getpid(), {.minor = 13, .frame_code = 8, .frame_instruction = 16}, 0, 0);
  for (const Address caller : {UINT64_MAX - 15, UINT64_MAX, Address{8}}) {
    frame[0] = caller;
    EXPECT_FALSE(reader.stack({1, reinterpret_cast<Address>(&state)}));
  }
}

TEST(ClockMap, FollowsAStepOfTheWallClock) {
  constexpr Nanos kWall = 1'700'000'000 * kSecond;
  constexpr Nanos kStep = -3600 * kSecond;
  trace::ClockMap clock;
  clock.observe(10 * kSecond, kWall + (10 * kSecond), 10 * kSecond);
  clock.observe(12 * kSecond, kWall + kStep + (12 * kSecond), 12 * kSecond);
  EXPECT_EQ(clock.offset_for(kWall + (11 * kSecond)), -kWall);
  EXPECT_EQ(clock.offset_for(kWall + kStep + (11 * kSecond)), -kWall - kStep);
}

TEST(Procfs, ACommandNameCanHoldAnything) {
  const auto status = parse_status("7 (a) b (c) S 3 0 0 0 -1 0 0 0 0 0 11 12 0 0 20 0 1 0 99 0 0 0 0 0 1234 0 0");
  ASSERT_TRUE(status);
  EXPECT_EQ(std::tuple(status->state, status->parent, status->user_ticks, status->start_ticks),
            std::tuple('S', 3, 11, 99));
}

TEST(Procfs, TheTightestQuotaAboveAProcessCounts) {
  const std::filesystem::path mount = testing::TempDir() + "cgroups-" + std::to_string(getpid());
  const auto write = [&](const char* path, const char* text) {
    std::filesystem::create_directories((mount / path).parent_path());
    std::ofstream(mount / path) << text;
  };
  write("pod/cpu.max", "150000 100000\n");
  write("pod/job/cpu.max", "max 100000\n");
  write("cpu,cpuacct/old/cpu.cfs_quota_us", "50000\n");
  write("cpu,cpuacct/old/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(*cpu_quota("0::/pod/job\n", mount), 1.5);
  EXPECT_EQ(*cpu_quota("4:cpu,cpuacct:/old\n", mount), 0.5);
  EXPECT_FALSE(cpu_quota("0::/free\n", mount).known());
  std::filesystem::remove_all(mount);
}

}  // namespace
}  // namespace gpuwhy
