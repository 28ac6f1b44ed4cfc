#include "model/plausible.hpp"

#include "model/metrics.hpp"

namespace gpuwhy {
namespace {

/// The least and the most that a reading can be. Each leaves room for GPUs that are not made yet.
struct Bounds {
  double least;
  double most;
};

constexpr Bounds kPercent{0, 100};
constexpr Bounds kCelsius{-55, 150};     ///< Silicon's rated range. A GPU shuts down by 125.
constexpr Bounds kSmMegahertz{0, 5000};  ///< Today's fastest reach 3,200.
constexpr Bounds kMegahertz{0, 4e4};     ///< NVML gives GDDR7 about 15,000.
constexpr Bounds kWatts{0, 5000};        ///< A GB300 may draw 1,400.
constexpr Bounds kWattsLimit{1, kWatts.most};
constexpr Bounds kMemoryBytes{1, 0x1p46};  ///< 64 TiB, since an integrated GPU has all of the host's.
constexpr Bounds kPcieGeneration{1, 8};
constexpr Bounds kPcieWidth{1, 32};
constexpr Bounds kBytesPerSecond{0, 1e13};         ///< NVLink 6 carries 1.8e12 each way.
constexpr Bounds kClockReasons{0, 0xFFFE};         ///< Eleven bits have a meaning, and all ones is none.
constexpr double kMostSeconds = 30 * 365 * 86400;  ///< For which a counter can have run.

/// Each way. Today's NVLinks carry 5e10.
constexpr double kMostBytesPerSecondOnALink = 3e11;

/// A GPU overshoots its power limit and its rated clock, but not twofold.
constexpr double kMostOvershoot = 2;

/// A laptop's limit can be raised to several times its default, though not past this.
constexpr double kMostLaptopWatts = 400;

/// Sixteen lanes of PCIe 1, and a quarter more for the error of a short measurement. Each generation doubles it.
constexpr double kFirstPcieBytesPerSecond = 5e9;

void keep_within(Reading& reading, Bounds bounds) {
  if (*reading < bounds.least || *reading > bounds.most) reading = {};
}

/// `bounds`, up to `most` where that is known.
Bounds up_to(Bounds bounds, double most) { return {bounds.least, std::fmin(bounds.most, most)}; }

Bounds used_bytes(const Device& device) { return up_to({0, kMemoryBytes.most}, *device.memory_bytes); }

Bounds bounds_of(Metric::Unit unit, const Device& device) {
  using enum Metric::Unit;
  switch (unit) {
    case percent: return kPercent;
    case bytes: return used_bytes(device);
    case bytes_per_s: return kBytesPerSecond;
    case megahertz: return kMegahertz;
    case celsius: return kCelsius;
    case watts: return kWatts;
    case joules: return {0, kWatts.most * kMostSeconds};
    case microseconds: return {0, kMostSeconds * kSecond / kMicrosecond};
    case none: break;
  }
  return {0, INFINITY};
}

Bounds drawn_watts(const Sample& sample, const Device& device) {
  const double most = kMostOvershoot * std::fmax(*sample.power_limit_w, *device.default_power_limit_w);
  return up_to(kWatts, !sample.power_limit_w && most < kMostLaptopWatts ? kMostLaptopWatts : most);
}

/// The driver brings a counter up to date only now and then.
double seconds_counted(Nanos length) { return 1 + (static_cast<double>(length) / kSecond); }

}  // namespace

void forget_impossible(Device& device) {
  keep_within(device.memory_bytes, kMemoryBytes);
  keep_within(device.max_sm_clock_mhz, {1, kSmMegahertz.most});
  keep_within(device.default_power_limit_w, kWattsLimit);
  keep_within(device.max_pcie_generation, kPcieGeneration);
  keep_within(device.own_pcie_generation, kPcieGeneration);
  keep_within(device.max_pcie_width, kPcieWidth);
}

void forget_impossible(Sample& sample, const Device& device) {
  for (const Metric& metric : gpu_metrics()) keep_within(sample.*metric.column, bounds_of(metric.unit, device));

  // These have a narrower range than their unit.
  keep_within(sample.sm_clock_mhz, up_to(kSmMegahertz, kMostOvershoot * *device.max_sm_clock_mhz));
  keep_within(sample.power_limit_w, kWattsLimit);
  keep_within(sample.power_w, drawn_watts(sample, device));
  keep_within(sample.clock_reasons, kClockReasons);
  keep_within(sample.pcie_generation, kPcieGeneration);
  keep_within(sample.pcie_width, kPcieWidth);
  const double generation = device.own_pcie_generation.value_or(kPcieGeneration.most);
  for (Reading* rate : {&sample.pcie_tx_bytes_per_s, &sample.pcie_rx_bytes_per_s})
    keep_within(*rate, {0, kFirstPcieBytesPerSecond * std::exp2(generation - 1)});
}

void forget_impossible(ProcessSample& sample, const Device& device) {
  keep_within(sample.utilization_pct, kPercent);
  keep_within(sample.memory_bytes, used_bytes(device));
  keep_within(sample.peak_memory_bytes, used_bytes(device));
}

bool is_possible_energy(double joules, Nanos length) {
  return joules >= 0 && joules <= kWatts.most * seconds_counted(length);
}

bool is_possible_nvlink_traffic(double bytes, Nanos length) {
  return bytes >= 0 && bytes <= kMostBytesPerSecondOnALink * seconds_counted(length);
}

void forget_impossible(Recording& recording) {
  for (Sample& sample : recording.samples) forget_impossible(sample, recording.devices[sample.device]);
  for (ProcessSample& sample : recording.process_samples) forget_impossible(sample, recording.devices[sample.device]);
}

}  // namespace gpuwhy
