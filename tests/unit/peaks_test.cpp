#include "analyze/peaks.hpp"

#include <gtest/gtest.h>

namespace gpuwhy {
namespace {

using enum Arithmetic;

constexpr double kMebibyte = 1 << 20;

Peaks peaks_named(std::string_view name, Device device = {}) {
  Recording recording;
  device.name = recording.strings.intern(name);
  return peaks_of(recording, recording.devices.add(device));
}

Device reporting(double capability, Reading multiprocessors, Reading megahertz = {}) {
  return {.compute_capability = capability, .multiprocessors = multiprocessors, .max_sm_clock_mhz = megahertz};
}

double teraflops(const Peaks& peaks, Arithmetic unit) { return *peaks.flops_per_s(unit) / 1e12; }
bool has_no_flops(const Peaks& peaks) { return std::ranges::none_of(peaks.flops, &Reading::known); }

struct Quoted {
  const char* name;
  double capability, multiprocessors, fp16_teraflops, gigabytes_per_s;
};

constexpr Quoted kQuoted[] = {
    {"Tesla V100-SXM2-16GB", 7, 80, 125, 900},
    {"Tesla V100-PCIE-32GB", 7, 80, 112, 900},
    {"Tesla V100S-PCIE-32GB", 7, 80, 130, 1134},
    {"Tesla T4", 7.5, 40, 65, 320},
    {"NVIDIA A100-SXM4-40GB", 8, 108, 312, 1555},
    {"A100-PCIE-40GB", 8, 108, 312, 1555},
    {"NVIDIA A100 80GB PCIe", 8, 108, 312, 1935},
    {"NVIDIA A800-SXM4-80GB", 8, 108, 312, 2039},
    {"NVIDIA A30", 8, 56, 165, 933},
    {"NVIDIA A10", 8.6, 72, 125, 600},
    {"NVIDIA A10G", 8.6, 80, 70, 600},
    {"NVIDIA A40", 8.6, 84, 149.7, 696},
    {"NVIDIA L4", 8.9, 58, 121, 300},
    {"NVIDIA L20", 8.9, 92, 119.5, 864},
    {"NVIDIA L40", 8.9, 142, 181, 864},
    {"NVIDIA L40S", 8.9, 142, 362, 864},
    {"NVIDIA H100 80GB HBM3", 9, 132, 989.4, 3350},
    {"NVIDIA H100 PCIe", 9, 114, 756, 2000},
    {"NVIDIA H100 NVL", 9, 132, 835, 3900},
    {"NVIDIA H800", 9, 132, 989.4, 3350},
    {"NVIDIA H800 PCIe", 9, 114, 756, 2000},
    {"NVIDIA H200", 9, 132, 989.4, 4800},
    {"NVIDIA H200 NVL", 9, 132, 835, 4800},
    {"NVIDIA GH200 480GB", 9, 132, 989.4, 4000},
    {"NVIDIA GH200 144G HBM3e", 9, 132, 989.4, 4800},
    {"NVIDIA H20", 9, 78, 148, 4000},
    {"NVIDIA H20-3e", 9, 78, 148, 4800},
    {"NVIDIA B200", 10, 148, 2250, 7700},
    {"NVIDIA GB200", 10, 152, 2500, 8000},
    {"NVIDIA B300 SXM6 AC", 10.3, 148, 2250, 7700},
    {"NVIDIA GB300", 10.3, 152, 2500, 8000},
    {"NVIDIA RTX PRO 6000 Blackwell Workstation Edition", 12, 188, 503.8, 1792},
    {"NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition", 12, 188, 438.9, 1792},
    {"NVIDIA GB10", 12.1, 48, 125, 273},
};

TEST(Peaks, AListedGpuHasItsQuotedFiguresWhateverItsClock) {
  for (const Quoted& gpu : kQuoted) {
    for (const Device& device : {Device{}, reporting(gpu.capability, gpu.multiprocessors, 3000)}) {
      const Peaks peaks = peaks_named(gpu.name, device);
      EXPECT_DOUBLE_EQ(teraflops(peaks, tensor_fp16), gpu.fp16_teraflops) << gpu.name;
      EXPECT_DOUBLE_EQ(*peaks.memory_bytes_per_s, gpu.gigabytes_per_s * 1e9) << gpu.name;
    }
  }
}

TEST(Peaks, EachUnitHasItsOwnFigure) {
  const Peaks peaks = peaks_named("NVIDIA H100 80GB HBM3");
  const std::array expected{33.5, 66.9, 66.9, 494.7, 989.4, 989.4, 1978.9, 1978.9};
  for (size_t i = 0; i < expected.size(); ++i) EXPECT_DOUBLE_EQ(*peaks.flops[i], expected[i] * 1e12) << i;
  EXPECT_EQ(*peaks.cache_bytes, 50 * kMebibyte);
}

// A slip in either table, or a figure with sparsity, shows as a disagreement between the two.
TEST(Peaks, DataSheetsAgreeWithTheirArchitectures) {
  for (const Quoted& gpu : kQuoted) {
    const std::string_view name = gpu.name;
    if (name == "NVIDIA H20" || name == "NVIDIA H20-3e") continue;
    const bool halved = name == "NVIDIA A10G" || name == "NVIDIA L20" || name == "NVIDIA L40";
    const Peaks listed = peaks_named(name);
    const Peaks derived = peaks_named("Unlisted", reporting(gpu.capability, gpu.multiprocessors));
    for (size_t i = 0; i < listed.flops.size(); ++i) {
      if (!listed.flops[i]) continue;
      const double expected = halved && static_cast<Arithmetic>(i) >= tensor_tf32 ? 0.5 : 1;
      EXPECT_NEAR(*listed.flops[i] / *derived.flops[i] / expected, 1, 0.21) << name << ", unit " << i;
    }
  }
}

TEST(Peaks, AUnitThatTheGpuLacksIsUnknown) {
  for (const Arithmetic unit : {tensor_fp64, tensor_tf32, tensor_bf16, tensor_fp8, tensor_int8})
    EXPECT_FALSE(peaks_named("Tesla V100-SXM2-16GB").flops_per_s(unit));
  EXPECT_FALSE(peaks_named("NVIDIA A100-SXM4-40GB").flops_per_s(tensor_fp8));
  EXPECT_FALSE(peaks_named("NVIDIA GeForce GTX 1080 Ti", reporting(6.1, 28)).flops_per_s(tensor_fp16));
}

TEST(Peaks, OnlyWholeWordsOfANameCount) {
  for (const char* name : {"NVIDIA T400 4GB", "NVIDIA RTX A4000", "NVIDIA RTX A1000", "NVIDIA RTX 6000 Ada Generation"})
    EXPECT_TRUE(has_no_flops(peaks_named(name))) << name;
}

TEST(Peaks, OtherGpusAreDerivedAndMatchTheirWhitepapers) {
  const Peaks workstation = peaks_named("NVIDIA RTX A6000", reporting(8.6, 84, 1800));
  EXPECT_NEAR(teraflops(workstation, fp32), 38.7, 0.1);
  EXPECT_NEAR(teraflops(workstation, tensor_tf32), 77.4, 0.1);
  EXPECT_NEAR(teraflops(workstation, tensor_bf16), 154.8, 0.1);
  EXPECT_FALSE(workstation.cache_bytes);
  EXPECT_NEAR(teraflops(peaks_named("Orin", reporting(8.7, 16, 1300)), tensor_int8), 85, 0.5);
}

TEST(Peaks, GeForceHalvesWhatAddsInFp32) {
  const Peaks ada = peaks_named("NVIDIA GeForce RTX 4090", reporting(8.9, 128, 2520));
  EXPECT_NEAR(teraflops(ada, fp32), 82.6, 0.1);
  EXPECT_NEAR(teraflops(ada, tensor_tf32), 82.6, 0.1);
  EXPECT_NEAR(teraflops(ada, tensor_bf16), 165.2, 0.1);
  EXPECT_NEAR(teraflops(ada, tensor_fp8), 330.3, 0.1);
  EXPECT_NEAR(teraflops(ada, tensor_int8), 660.6, 0.1);
  EXPECT_NEAR(teraflops(peaks_named("NVIDIA GeForce RTX 5090", reporting(12, 170, 2407)), tensor_bf16), 209.5, 0.1);
  EXPECT_NEAR(teraflops(peaks_named("GeForce RTX 2080 Ti", reporting(7.5, 68, 1545)), tensor_fp16), 53.8, 0.1);
}

TEST(Peaks, TheTopOfAGraphicsCardsClockRangeIsNotItsRatedClock) {
  EXPECT_NEAR(teraflops(peaks_named("NVIDIA GeForce RTX 4090", reporting(8.9, 128, 3105)), tensor_bf16), 165.2, 2);
  EXPECT_NEAR(teraflops(peaks_named("NVIDIA GeForce RTX 3090", reporting(8.6, 82, 2100)), tensor_bf16), 71, 1);
}

TEST(Peaks, SomeTuringCardsHaveNoTensorCores) {
  for (const char* name : {"NVIDIA GeForce GTX 1660 Ti", "NVIDIA GeForce MX450", "NVIDIA T400 4GB", "Quadro T1000"}) {
    const Peaks peaks = peaks_named(name, reporting(7.5, 14));
    EXPECT_TRUE(peaks.flops_per_s(fp32)) << name;
    EXPECT_FALSE(peaks.flops_per_s(tensor_fp16) || peaks.flops_per_s(tensor_int8)) << name;
  }
  EXPECT_TRUE(peaks_named("NVIDIA GeForce MX570", reporting(8.6, 16)).flops_per_s(tensor_fp16));
}

TEST(Peaks, AUsualClockStandsInButNothingForTheMultiprocessors) {
  for (const Reading clock : {Reading(), Reading(0)})
    EXPECT_NEAR(teraflops(peaks_named("NVIDIA GeForce RTX 3090", reporting(8.6, 82, clock)), tensor_bf16), 71, 1);
  for (const Reading count : {Reading(), Reading(0), Reading(-1)})
    EXPECT_TRUE(has_no_flops(peaks_named("NVIDIA GeForce RTX 3090", reporting(8.6, count, 1695))));
}

TEST(Peaks, AnUnknownGpuHasOnlyTheBandwidthThatItReports) {
  EXPECT_TRUE(has_no_flops(peaks_named("AMD Instinct MI300X", {.multiprocessors = 304})));
  const Peaks future =
      peaks_named("NVIDIA X1", {.compute_capability = 20, .multiprocessors = 9, .memory_bytes_per_s = 5});
  EXPECT_TRUE(has_no_flops(future));
  EXPECT_EQ(*future.memory_bytes_per_s, 5);
  const Peaks missing = peaks_of(Recording{}, DeviceId::none);
  EXPECT_TRUE(has_no_flops(missing));
  EXPECT_FALSE(missing.memory_bytes_per_s || missing.cache_bytes);
}

TEST(Peaks, TheDevicesOwnBandwidthComesFirstUnlessItIsKnownToBeWrong) {
  EXPECT_EQ(*peaks_named("NVIDIA H100 PCIe", {.memory_bytes_per_s = 2039e9}).memory_bytes_per_s, 2039e9);
  EXPECT_EQ(*peaks_named("NVIDIA H100 PCIe", {.memory_bytes_per_s = 0}).memory_bytes_per_s, 2000e9);
  EXPECT_EQ(*peaks_named("NVIDIA GB10", {.memory_bytes_per_s = 546e9}).memory_bytes_per_s, 273e9);
  EXPECT_FALSE(peaks_named("Orin", {.memory_bytes_per_s = 41.6e9}).memory_bytes_per_s);
  // Cards with several kinds of memory go by this name.
  EXPECT_FALSE(peaks_named("NVIDIA H100").memory_bytes_per_s);
  EXPECT_EQ(*peaks_named("NVIDIA H100", {.memory_bytes_per_s = 2400e9}).memory_bytes_per_s, 2400e9);
}

TEST(Peaks, AMigInstanceHasItsShare) {
  const Peaks small = peaks_named("NVIDIA H100 80GB HBM3 MIG 1g.10gb", reporting(9, 16));
  EXPECT_NEAR(teraflops(small, tensor_bf16), 989.4 * 16 / 132, 0.01);
  EXPECT_NEAR(*small.memory_bytes_per_s, 419e9, 1e9);
  EXPECT_EQ(*small.cache_bytes, 6553600);
  const Peaks half = peaks_named("NVIDIA A100-SXM4-80GB MIG 3g.40gb", reporting(8, 42));
  EXPECT_EQ(*half.memory_bytes_per_s, 2039e9 / 2);
  EXPECT_EQ(*half.cache_bytes, 20 * kMebibyte);
}

TEST(Peaks, AMigInstanceOfUnknownSizeIsNotTakenForTheWholeGpu) {
  const Peaks peaks = peaks_named("NVIDIA A100-SXM4-40GB", {.mig_instance = 0});
  EXPECT_TRUE(has_no_flops(peaks));
  EXPECT_FALSE(peaks.memory_bytes_per_s || peaks.cache_bytes);
}

TEST(Peaks, FewerMultiprocessorsComputeLessWithTheSameMemory) {
  const Peaks peaks = peaks_named("NVIDIA A100-SXM4-40GB", reporting(8, 54));
  EXPECT_DOUBLE_EQ(teraflops(peaks, tensor_bf16), 156);
  EXPECT_EQ(*peaks.memory_bytes_per_s, 1555e9);
  EXPECT_EQ(*peaks.cache_bytes, 40 * kMebibyte);
}

}  // namespace
}  // namespace gpuwhy
