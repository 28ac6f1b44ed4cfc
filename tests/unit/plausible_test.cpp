#include "model/plausible.hpp"

#include <gtest/gtest.h>

#include "analyze/analyzer.hpp"

namespace gpuwhy {
namespace {

Sample checked(Sample sample, const Device& device = {}) {
  forget_impossible(sample, device);
  return sample;
}

TEST(Plausible, OnlyTheImpossibleReadingIsForgotten) {
  const Sample sample = checked({.utilization_pct = 700000, .memory_utilization_pct = 100, .temperature_c = 255});
  EXPECT_FALSE(sample.utilization_pct);
  EXPECT_FALSE(sample.temperature_c);
  EXPECT_EQ(*sample.memory_utilization_pct, 100);
  EXPECT_FALSE(checked({.power_w = -1}).power_w);
}

TEST(Plausible, WhatIsKnownOfTheDeviceNarrowsTheRanges) {
  const Sample sample{.memory_used_bytes = 9e10, .sm_clock_mhz = 4000, .power_w = 1200, .pcie_tx_bytes_per_s = 5e10};
  const Sample unknown = checked(sample);
  EXPECT_TRUE(unknown.memory_used_bytes && unknown.sm_clock_mhz && unknown.power_w && unknown.pcie_tx_bytes_per_s);
  const Sample known = checked(
      sample, {.memory_bytes = 8e10, .max_sm_clock_mhz = 1410, .default_power_limit_w = 400, .own_pcie_generation = 4});
  EXPECT_FALSE(known.memory_used_bytes || known.sm_clock_mhz || known.power_w || known.pcie_tx_bytes_per_s);
}

TEST(Plausible, ALaptopMayDrawSeveralTimesItsDefaultLimit) {
  const Device laptop{.default_power_limit_w = 80};
  EXPECT_TRUE(checked({.power_w = 175}, laptop).power_w);
  EXPECT_FALSE(checked({.power_w = 590}, laptop).power_w);
  EXPECT_FALSE(checked({.power_w = 175, .power_limit_w = 80}, laptop).power_w);
}

TEST(Plausible, AnImpossibleLimitJudgesNothing) {
  EXPECT_TRUE(checked({.power_w = 700, .power_limit_w = 0}).power_w);
  Device device{.memory_bytes = 0, .max_sm_clock_mhz = 0};
  forget_impossible(device);
  const Sample sample = checked({.memory_used_bytes = 1e9, .sm_clock_mhz = 1410}, device);
  EXPECT_TRUE(sample.memory_used_bytes && sample.sm_clock_mhz);
}

TEST(Plausible, ACounterThatJumpsAddsNoEnergy) {
  const auto energy_of = [](std::initializer_list<double> counter) {
    Recording recording;
    const DeviceId gpu = recording.devices.add({});
    for (const double joules : counter)
      recording.samples.push_back({.time = std::ssize(recording.samples) * kSecond, .device = gpu, .energy_j = joules});
    return *diagnose(recording).devices[0].samples.energy_used_j;
  };
  EXPECT_EQ(energy_of({9e6, 9e6 + 100, 0, 9e6 + 300}), 300);
  EXPECT_EQ(energy_of({9e6, 4e9, 9e6 + 200, 9e6 + 300}), 300);
  EXPECT_EQ(energy_of({9e6, 9e6 + 100, 0, 100, 200}), 300) << "The driver was reloaded.";
}

}  // namespace
}  // namespace gpuwhy
