// Tracing in windows.
#include <gtest/gtest.h>

#include "analyze/analyzer.hpp"
#include "analyze/comparison.hpp"
#include "analyze/statistics.hpp"
#include "model/intervals.hpp"
#include "record/schedule.hpp"
#include "simulation.hpp"

namespace gpuwhy {
namespace {

constexpr Nanos kMinute = 60 * kSecond;
constexpr Nanos kNoon = 29'000'000 * kMinute;

/// The traced time of a program that makes `rate` calls a second for an hour.
IntervalSet windows_for(uint64_t rate, uint64_t job = 0, Nanos start = kNoon) {
  constexpr Nanos kTick = 100 * kMillisecond;
  TraceSchedule schedule({}, job);
  Traffic traffic;
  IntervalSet traced;
  for (Nanos now = start; now < kNoon + (60 * kMinute); now += kTick) {
    if (!schedule.wants_trace(now, traffic)) continue;
    traced.append({now, now + kTick});
    traffic.operations = traffic.calls += rate / 10;
    traffic.rows += rate / 5;
  }
  return traced;
}

TEST(Schedule, KeepsToItsBudgetAndTracesInEveryMinute) {
  const IntervalSet traced = windows_for(25'000);
  EXPECT_EQ(traced.overlap({kNoon, kNoon + (10 * kSecond)}), 10 * kSecond);
  EXPECT_NEAR(static_cast<double>(traced.overlap({kNoon + kMinute, kForever})), 59 * 4.8e9, 2e9);
  for (Nanos minute = kNoon; minute < kNoon + (60 * kMinute); minute += kMinute) {
    EXPECT_GT(traced.overlap({minute, minute + kMinute}), kSecond);
  }
}

TEST(Schedule, AlwaysTracesWhatItCanAfford) { EXPECT_EQ(windows_for(1600).intervals().size(), 1U); }

TEST(Schedule, OpensAtTheSameMomentsThroughoutAJob) {
  const auto last_start = [](const IntervalSet& traced) { return traced.intervals().back().start; };
  EXPECT_EQ(last_start(windows_for(25'000, 7)), last_start(windows_for(40'000, 7, kNoon + (17 * kSecond))));
  EXPECT_NE(last_start(windows_for(25'000, 7)), last_start(windows_for(25'000, 8)));
}

/// The share of five seconds that is traced, for a program that runs `rate` kernels of graphs in each.
double traced_share_with_graphs(const TraceBudget& budget, uint64_t rate) {
  constexpr Nanos kTick = 10 * kMillisecond;
  TraceSchedule schedule(budget, 0);
  Traffic traffic;
  Nanos traced = 0;
  for (Nanos now = kNoon; now < kNoon + (5 * kSecond); now += kTick) {
    if (!schedule.wants_trace(now, traffic)) continue;
    traced += kTick;
    traffic.operations = traffic.graph_nodes += rate / 100;
  }
  return ratio(traced, 5 * kSecond);
}

TEST(Schedule, PausesItsOpeningForGraphsThatTracingSlows) {
  EXPECT_NEAR(traced_share_with_graphs({}, 500'000), 0.3, 0.05);
  EXPECT_EQ(traced_share_with_graphs({}, 1000), 1);
  EXPECT_EQ(traced_share_with_graphs({.every_graph_launch = true}, 500'000), 1);
}

TEST(Schedule, KeepsAWindowOfAGivenLengthOpenForThatLong) {
  const TraceBudget budget{.opening = 0, .period = 200 * kMillisecond, .window = 40 * kMillisecond};
  EXPECT_NEAR(traced_share_with_graphs(budget, 500'000), 0.2, 0.02);
}

/// Each step computes on the host for 3 ms and then on the GPU for 1 ms. The GPU is sampled ten times a second.
Recording training(int steps, int stall_every = 0) {
  Simulation program;
  for (int step = 1; step <= steps; ++step) {
    program.host(3 * kMillisecond, ThreadState::running, 10);
    program.launch("forward", 500 * kMicrosecond);
    program.launch("backward", 500 * kMicrosecond);
    program.synchronize();
    if (stall_every != 0 && step % stall_every == 0) program.host(2 * kSecond, ThreadState::file_write, 20);
  }
  Recording recording = program.finish();
  IntervalSet busy;
  for (const Operation& operation : recording.operations) busy.append(when(operation));
  for (Nanos time = 0; time < busy.intervals().back().end; time += 100 * kMillisecond) {
    const Nanos worked = busy.overlap({time - (200 * kMillisecond), time - (100 * kMillisecond)});
    recording.samples.push_back({.time = time,
                                 .device = DeviceId{1},
                                 .utilization_pct = static_cast<double>(worked) / kMillisecond,
                                 .energy_j = static_cast<double>(time) / kMillisecond});
  }
  recording.add_fact("trace", "auto");
  return recording;
}

void keep_windows(Recording& recording, const std::vector<Interval>& windows) {
  const IntervalSet kept(windows);
  const Nanos end = recording.extent().end;
  std::erase_if(recording.operations, [&](const Operation& row) { return !kept.contains(row.start); });
  std::erase_if(recording.calls, [&](const Call& row) { return !kept.contains(row.start); });
  recording.traced = {};
  for (const Interval& window : windows) recording.traced.add({window.start, window.end, ProcessId{1}});
  recording.traced.add({end, end, ProcessId{1}});
}

TEST(Windows, GiveTheSavingOfAFullTrace) {
  Recording recording = training(2000);
  const Diagnosis full = diagnose(recording);
  keep_windows(recording,
               {{0, 300 * kMillisecond}, {2 * kSecond, 2300 * kMillisecond}, {6 * kSecond, 6300 * kMillisecond}});
  const Diagnosis windowed = diagnose(recording);
  ASSERT_EQ(windowed.findings.size(), full.findings.size());
  EXPECT_EQ(windowed.findings[0].cause, Cause::host_compute);
  EXPECT_NEAR(windowed.findings[0].saving.value_or(0), full.findings[0].saving.value_or(1), 0.02);
  EXPECT_GT(windowed.devices[0].trace.value_or(TraceSummary{}).untraced_ns, 7 * kSecond);
}

TEST(Windows, AStallBetweenThemShowsFromTheSamples) {
  Recording recording = training(4500, 1000);
  keep_windows(recording, {{0, kSecond}, {7 * kSecond, 8 * kSecond}});
  const Diagnosis diagnosis = diagnose(recording);
  EXPECT_EQ(diagnosis.devices[0].trace.value_or(TraceSummary{}).stalls.count, 4U);
  const auto stall = std::ranges::find(diagnosis.findings, Cause::host_wait, &Finding::cause);
  ASSERT_NE(stall, diagnosis.findings.end());
  EXPECT_EQ(stall->where.line, 20U);
  EXPECT_NEAR(stall->saving.value_or(0), 8.0 / 26, 0.03);
}

TEST(Windows, AStallBetweenThemCountsInAComparison) {
  const auto windowed = [](int stall_every) {
    Diagnosed side{training(4500, stall_every)};
    keep_windows(side.recording, {{0, kSecond}, {7 * kSecond, 8 * kSecond}});
    side.diagnosis = diagnose(side.recording);
    return side;
  };
  const Diagnosed smooth = windowed(0);
  const Diagnosed stalling = windowed(1000);
  const auto growth = [](const Change& time) { return *time.after / *time.before; };
  EXPECT_NEAR(growth(compare(smooth, stalling).time_ns()), 26.0 / 18, 0.05);
  EXPECT_NEAR(growth(compare(stalling, stalling).time_ns()), 1, 0.001);
}

TEST(Windows, AStallThatSpansSegmentsCountsOnce) {
  Recording recording = training(4500, 1000);
  keep_windows(recording, {{0, kSecond}, {7 * kSecond, 8 * kSecond}});
  const Stalls stalls = diagnose(recording, {.segment_bytes = 40'000}).devices[0].trace->stalls;
  EXPECT_EQ(stalls.count, 4U);
  EXPECT_EQ(stalls.time.length(), diagnose(recording).devices[0].trace->stalls.time.length());
}

}  // namespace
}  // namespace gpuwhy
