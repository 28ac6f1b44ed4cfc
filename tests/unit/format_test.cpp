#include "base/error.hpp"
#include "format/chunk.hpp"
#include "format/columns.hpp"
#include "format/reader.hpp"
#include "format/writer.hpp"
#include "property.hpp"

namespace gpuwhy::format {
namespace {

constexpr size_t kBatches = 4;
constexpr size_t kEachBatch = 10;

/// A file as the recorder writes it. Each batch brings a new name, and kernels that bear it.
std::string batched_file() {
  Recording recording;
  Encoder encoder;
  std::string bytes;
  for (size_t batch = 0; batch < kBatches; ++batch) {
    const StringId name = recording.strings.intern("kernel " + std::to_string(batch));
    for (size_t i = 0; i < kEachBatch; ++i) {
      const auto start = static_cast<Nanos>((batch * kEachBatch) + i);
      recording.operations.push_back({.start = start, .end = start + 1, .name = name});
    }
    bytes += encoder.drain(recording);
  }
  return bytes + encoder.finish();
}

bool names_are_right(const Recording& recording) {
  return std::ranges::all_of(recording.operations, [&](const Operation& kernel) {
    return recording.text(kernel.name) == "kernel " + std::to_string(static_cast<size_t>(kernel.start) / kEachBatch);
  });
}

TEST(Format, KeepsEveryValue) {
  for_all([] {
    Recording recording;
    recording.allocations.resize(any_between<size_t>(1, 20));
    Nanos time = any_between<Nanos>(-kForever / 2, kForever / 2);
    for (Allocation& row : recording.allocations) {
      row.time = time += any_between<Nanos>(1, kSecond);
      row.address = *rc::gen::arbitrary<uint64_t>();
      row.bytes = ~row.address;
      if (any_between(0, 2) > 0) row.pool_bytes = static_cast<double>(any_between<int64_t>(0, 8'000'000)) / 8;
    }
    const Recording again = read(serialize(recording));
    const auto values = [](const Allocation& row) {
      return std::tuple(row.time, row.address, row.bytes, row.pool_bytes);
    };
    RC_ASSERT(std::ranges::equal(again.allocations, recording.allocations, {}, values, values));
  });
}

TEST(Format, WhatNothingCanMeasureIsUnknown) {
  Recording recording;
  recording.samples.push_back({.temperature_c = -5, .power_w = -5});
  const Sample sample = read(serialize(recording)).samples.at(0);
  EXPECT_EQ(*sample.temperature_c, -5);
  EXPECT_FALSE(sample.power_w);
}

// A file knows a column only by its position, so a row that moved in metrics.def would read another metric's values.
TEST(Format, MetricsKeepTheirColumns) {
  const std::string released =
      "time_ns device utilization_pct memory_utilization_pct memory_used_bytes memory_reserved_bytes sm_clock_mhz "
      "memory_clock_mhz temperature_c power_w power_limit_w energy_j clock_reasons pcie_tx_bytes_per_s "
      "pcie_rx_bytes_per_s pcie_generation pcie_width sm_active_pct occupancy_pct tensor_active_pct dram_active_pct "
      "fp32_active_pct fp64_active_pct nvlink_tx_bytes_per_s nvlink_rx_bytes_per_s sw_thermal_us hw_thermal_us "
      "hw_power_brake_us ";
  std::string columns;
  Columns<Sample>::each([&](const char* name, auto, Coding) { columns.append(name).append(" "); });
  EXPECT_EQ(columns.substr(0, released.size()), released);
}

TEST(Format, AProcessWithAWildTimeIsDamage) {
  Recording recording;
  recording.processes.add({.end = INT64_MIN});
  const Recording again = read(serialize(recording));
  EXPECT_TRUE(again.processes.empty());
  EXPECT_EQ(again.text(again.losses.at(0).name), "damaged_chunks");
}

TEST(Format, ACutAtAnyByteKeepsEveryWholeChunk) {
  const std::string bytes = batched_file();
  size_t kept = 0;
  for (size_t size = kFileHeaderSize; size < bytes.size(); ++size) {
    const Recording recording = read(std::string_view(bytes).substr(0, size));
    ASSERT_GE(recording.operations.size(), kept);
    kept = recording.operations.size();
    ASSERT_TRUE(names_are_right(recording));
    EXPECT_TRUE(recording.has_lost(LossKind::last_seconds)) << "it must say that the file has no end";
    EXPECT_EQ(recording.losses.size(), 1);  // The missing end, and no damage.
  }
  EXPECT_EQ(kept, kBatches * kEachBatch);
  EXPECT_TRUE(read(bytes).notices.empty());
}

TEST(Format, ADamagedByteLosesOnlyItsChunk) {
  const std::string bytes = batched_file();
  for (size_t at = kFileHeaderSize; at < bytes.size(); ++at) {
    std::string damaged = bytes;
    damaged[at] ^= 0x10;
    const Recording recording = read(damaged);
    ASSERT_GE(recording.operations.size(), (kBatches - 1) * kEachBatch) << at;
    ASSERT_TRUE(names_are_right(recording)) << at;
    ASSERT_FALSE(recording.losses.empty() && recording.notices.empty()) << at;
  }
}

TEST(Format, SkipsChunksThatItDoesNotKnow) {
  std::string bytes = batched_file();
  append_chunk(bytes, {.kind = 4000, .rows = 3}, "from a later release");
  const Recording recording = read(bytes);
  EXPECT_EQ(recording.operations.size(), kBatches * kEachBatch);
  EXPECT_TRUE(recording.losses.empty());
}

TEST(Format, ColumnsThatAFileLacksAreUnknown) {
  ColumnWriter only_times;
  only_times.integers(std::vector<uint64_t>{7}, Coding::delta);
  std::vector<Sample> rows;
  decode(only_times.payload(), 1, rows);
  EXPECT_EQ(rows[0].time, 7);
  EXPECT_FALSE(rows[0].power_w.known());
}

TEST(Format, RefusesANewerVersionByName) {
  std::string bytes = batched_file();
  bytes[kMagic.size()] = kVersion + 1;
  try {
    read(bytes);
    FAIL();
  } catch (const Error& error) {
    EXPECT_NE(std::string(error.what()).find("upgrade gpuwhy"), std::string::npos);
  }
}

}  // namespace
}  // namespace gpuwhy::format
