// A GPU of the table of models has the figures of its data sheet, since those are what MFU is quoted against. Any other
// has its multiprocessors, times its boost clock, times what one multiprocessor of its architecture does in a cycle.
// The figures are from NVIDIA's data sheets and architecture whitepapers, halved where those count sparsity, and from
// the CUDA programming guide's table of arithmetic throughput. Where a device reports another L2 size than its data
// sheet gives, the table has the device's. The figures of the H20 and the L20 are the trade press's.
#include "analyze/peaks.hpp"

#include "base/text.hpp"

namespace gpuwhy {
namespace {

/// In these tables 0 is a unit that the GPU lacks, or a figure that no source gives.
struct UnitRates {
  double fp64, fp32, tensor_fp64, tf32, fp16, fp8, int8;  ///< BF16 came with TF32, and is as fast as FP16.
};

struct DataSheet {
  std::string_view models;   ///< The GPU's name has one of these words,
  std::string_view variant;  ///< and all of these.
  double multiprocessors;
  UnitRates teraflops;
  double gigabytes_per_s;
  double cache_mebibytes;
};

// The first row that fits a name is taken.
// clang-format off
constexpr DataSheet kDataSheets[] = {
    //                               SMs   FP64   FP32  T.FP64   TF32    FP16     FP8    INT8    GB/s      L2
    {"V100",      "PCIe",             80, {   7,    14,     0,      0,    112,      0,      0},   900,      6},
    {"V100",      "",                 80, { 7.8,  15.7,     0,      0,    125,      0,      0},   900,      6},
    {"V100S",     "",                 80, { 8.2,  16.4,     0,      0,    130,      0,      0},  1134,      6},
    {"T4",        "",                 40, {0.25,   8.1,     0,      0,     65,      0,    130},   320,      4},
    {"A100 A800", "80GB PCIe",       108, { 9.7,  19.5,  19.5,    156,    312,      0,    624},  1935,     40},
    {"A100 A800", "80GB",            108, { 9.7,  19.5,  19.5,    156,    312,      0,    624},  2039,     40},
    {"A100 A800", "40GB",            108, { 9.7,  19.5,  19.5,    156,    312,      0,    624},  1555,     40},
    {"A100 A800", "",                108, { 9.7,  19.5,  19.5,    156,    312,      0,    624},     0,     40},
    {"A30",       "",                 56, { 5.2,  10.3,  10.3,     82,    165,      0,    330},   933,     24},
    {"A10",       "",                 72, {0.49,  31.2,     0,   62.5,    125,      0,    250},   600,      6},
    {"A10G",      "",                 80, {0.55,    35,     0,     35,     70,      0,      0},   600,      6},
    {"A40",       "",                 84, {0.58,  37.4,     0,   74.8,  149.7,      0,  299.3},   696,      6},
    {"L4",        "",                 58, {0.47,  30.3,     0,     60,    121,    242,    242},   300,     48},
    {"L20",       "",                 92, {0.93,  59.8,     0,   59.8,  119.5,    239,    239},   864,     96},
    {"L40",       "",                142, { 1.4,  90.5,     0,   90.5,    181,    362,    362},   864,     96},
    {"L40S",      "",                142, { 1.4,  91.6,     0,    183,    362,    733,    733},   864,     96},
    {"H100",      "PCIe",            114, {25.6,  51.2,  51.2,    378,    756,   1513,   1513},  2000,     50},
    {"H100",      "NVL",             132, {  30,    60,    60,  417.5,    835,   1670,   1670},  3900,     60},
    {"H100",      "HBM3",            132, {33.5,  66.9,  66.9,  494.7,  989.4, 1978.9, 1978.9},  3350,     50},
    {"H100",      "",                132, {33.5,  66.9,  66.9,  494.7,  989.4, 1978.9, 1978.9},     0,     50},
    {"H800",      "PCIe",            114, {   0,  51.2,     0,    378,    756,   1513,   1513},  2000,     50},
    {"H800",      "",                132, {   0,  66.9,     0,  494.7,  989.4, 1978.9, 1978.9},  3350,     50},
    {"H200",      "NVL",             132, {  30,    60,    60,  417.5,    835,   1670,   1670},  4800,     60},
    {"H200",      "",                132, {33.5,  66.9,  66.9,  494.7,  989.4, 1978.9, 1978.9},  4800,     60},
    {"GH200",     "HBM3e",           132, {33.5,  66.9,  66.9,  494.7,  989.4, 1978.9, 1978.9},  4800,     60},
    {"GH200",     "",                132, {33.5,  66.9,  66.9,  494.7,  989.4, 1978.9, 1978.9},  4000,     60},
    {"H20",       "3e",               78, {   1,    44,     0,     74,    148,    296,    296},  4800,     60},
    {"H20",       "",                 78, {   1,    44,     0,     74,    148,    296,    296},  4000,     60},
    {"B200",      "",                148, {  37,    75,    37,   1125,   2250,   4500,   4500},  7700,  126.5},
    {"GB200",     "",                152, {  40,    80,    40,   1250,   2500,   5000,   5000},  8000, 129.25},
    {"B300",      "",                148, {1.25,    75,  1.25,   1125,   2250,   4500,      0},  7700,  126.5},
    {"GB300",     "",                152, {   0,    80,     0,   1250,   2500,   5000,      0},  8000, 129.25},
    {"6000",      "PRO Max-Q",       188, {1.71, 109.7,     0,  219.5,  438.9,  877.8,  877.8},  1792,    128},
    {"6000",      "PRO Workstation", 188, {1.97,   126,     0,  251.9,  503.8, 1007.6, 1007.6},  1792,    128},
    // Its data sheet gives only FP4, at 1000 with sparsity. These are the architecture's ratios to that.
    {"GB10",      "",                 48, {0.48,    31,     0,   62.5,    125,    250,    250},   273,     24},
};

struct MultiprocessorRates {
  double compute_capability;
  double usual_boost_mhz;
  UnitRates per_cycle;
};

constexpr MultiprocessorRates kMultiprocessorRates[] = {
    //      MHz   FP64 FP32 T.FP64 TF32  FP16    FP8   INT8
    { 5.0, 1100, {  8, 256,    0,     0,    0,     0,     0}},
    { 5.2, 1200, {  8, 256,    0,     0,    0,     0,     0}},
    { 6.0, 1400, { 64, 128,    0,     0,    0,     0,     0}},
    { 6.1, 1600, {  8, 256,    0,     0,    0,     0,     0}},
    { 7.0, 1500, { 64, 128,    0,     0, 1024,     0,     0}},
    { 7.5, 1650, {  4, 128,    0,     0, 1024,     0,  2048}},
    { 8.0, 1410, { 64, 128,  128,  1024, 2048,     0,  4096}},
    { 8.6, 1700, {  4, 256,    0,   512, 1024,     0,  2048}},
    { 8.7, 1300, {  0, 256,    0,  1024, 2048,     0,  4096}},
    { 8.9, 2500, {  4, 256,    0,   512, 1024,  2048,  2048}},
    { 9.0, 1830, {128, 256,  256,  2048, 4096,  8192,  8192}},
    {10.0, 1900, {128, 256,  128,  4096, 8192, 16384, 16384}},
    {10.3, 1900, {  4, 256,    4,  4096, 8192, 16384,     0}},
    {11.0, 1575, {  0, 256,    0,  4096, 8192, 16384,     0}},
    {12.0, 2500, {  4, 256,    0,   512, 1024,  2048,  2048}},
    {12.1, 2400, {  4, 256,    0,   512, 1024,  2048,  2048}},
};
// clang-format on

/// The rated boost clocks of one architecture's cards lie within this factor of the usual one.
constexpr double kBoostSpread = 1.1;

Reading known_if_positive(Reading value) { return *value > 0 ? value : Reading(); }

/// How many of `words` are words of a GPU's name: "T400" is one of "NVIDIA T400 4GB", but "H20" none of "H200".
size_t words_in_gpu_name(std::string_view name, std::string_view words) {
  const std::string lower_name = lower_case(name);
  const std::string lower_words = lower_case(words);
  const std::vector<std::string_view> present = split(lower_name, " -");
  return static_cast<size_t>(std::ranges::count_if(split(lower_words, " -"), [&](std::string_view word) {
    return std::ranges::find(present, word) != present.end();
  }));
}

Peaks peaks_from_rates(const UnitRates& rates, Reading scale) {
  Peaks peaks{{rates.fp64, rates.fp32, rates.tensor_fp64, rates.tf32, rates.fp16, rates.tf32 > 0 ? rates.fp16 : 0,
               rates.fp8, rates.int8}};
  for (Reading& flops : peaks.flops) flops = known_if_positive(*flops * *scale);
  return peaks;
}

Peaks peaks_from_data_sheet(const DataSheet& sheet, const Device& gpu, std::string_view name) {
  const bool mig = gpu.mig_instance >= 0 || words_in_gpu_name(name, "MIG") > 0;
  Reading share = mig ? Reading() : 1;
  if (*gpu.multiprocessors > 0) share = std::min(1.0, *gpu.multiprocessors / sheet.multiprocessors);
  // MIG deals out memory and cache in eighths, quarters and halves, near to the share of the multiprocessors.
  const double memory_share = mig ? std::exp2(std::round(std::log2(*share))) : 1;

  Peaks peaks = peaks_from_rates(sheet.teraflops, 1e12 * *share);
  peaks.cache_bytes = known_if_positive(sheet.cache_mebibytes * (1 << 20) * memory_share);
  // A GB10 gives its memory's rate of transfers as the clock, which makes its bandwidth seem twice what it is.
  const Reading whole = known_if_positive(sheet.gigabytes_per_s * 1e9);
  const Reading own = *gpu.memory_bytes_per_s > 1.9 * *whole ? Reading() : known_if_positive(gpu.memory_bytes_per_s);
  peaks.memory_bytes_per_s = own.value_or(*whole * memory_share);
  return peaks;
}

// NVIDIA sells the same chip with its tensor cores slowed or switched off, which only the name tells.
Peaks peaks_from_architecture(const MultiprocessorRates& architecture, const Device& gpu, std::string_view name) {
  UnitRates rates = architecture.per_cycle;
  if (architecture.compute_capability == 7.5 &&
      (contains_any(name, {"GTX 16", "MX4", "MX5"}) ||
       words_in_gpu_name(name, "T400 T500 T550 T600 T1000 T1200 T2000 30HX") > 0)) {
    rates = {.fp64 = rates.fp64, .fp32 = rates.fp32};
  } else if (contains(name, "GeForce")) {
    for (double* adds_in_fp32 : {&rates.tf32, &rates.fp16, &rates.fp8}) *adds_in_fp32 /= 2;
  }
  // For a graphics card the driver gives the top of the clock's range, a fifth or so above the rated boost clock.
  const double highest = known_if_positive(gpu.max_sm_clock_mhz).value_or(architecture.usual_boost_mhz);
  const double megahertz =
      highest > kBoostSpread * architecture.usual_boost_mhz ? architecture.usual_boost_mhz : highest;
  return peaks_from_rates(rates, *gpu.multiprocessors * megahertz * 1e6);
}

}  // namespace

Peaks peaks_of(const Recording& recording, DeviceId device) {
  const Device& gpu = recording.devices[device];
  const std::string& name = recording.text(gpu.name);
  for (const DataSheet& sheet : kDataSheets) {
    if (words_in_gpu_name(name, sheet.models) > 0 &&
        words_in_gpu_name(name, sheet.variant) == split(sheet.variant, " -").size()) {
      return peaks_from_data_sheet(sheet, gpu, name);
    }
  }
  Peaks peaks;
  for (const MultiprocessorRates& architecture : kMultiprocessorRates) {
    if (std::abs(*gpu.compute_capability - architecture.compute_capability) < 0.01)
      peaks = peaks_from_architecture(architecture, gpu, name);
  }
  // The memory clock and the bus width that an Orin reports are not those of its memory.
  if (words_in_gpu_name(name, "Orin") == 0) peaks.memory_bytes_per_s = known_if_positive(gpu.memory_bytes_per_s);
  return peaks;
}

}  // namespace gpuwhy
