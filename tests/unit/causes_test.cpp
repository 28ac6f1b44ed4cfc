// Rules that depend on hardware or hosts of which there is no real recording, on simulated programs.
#include <gmock/gmock.h>

#include "analyze/diagnosis.hpp"
#include "simulation.hpp"

namespace gpuwhy {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

template <class Step>
Diagnosis diagnose_loop(Simulation& program, int steps, Step step) {
  for (int i = 0; i < steps; ++i) step(i);
  return diagnose(program.finish());
}

Diagnosis fp32_products_on(double capability, const char* name) {
  Simulation program;
  program.device().compute_capability = capability;
  program.device().name = program.recording().strings.intern(name);
  return diagnose_loop(program, 20, [&](int) { program.launch("volta_sgemm_128x64_nn", kMillisecond); });
}

TEST(Causes, HostTimeThatIsHiddenSavesNothing) {
  Simulation program;
  const Diagnosis diagnosis = diagnose_loop(program, 50, [&](int) {
    program.launch("long", 10 * kMillisecond);
    program.host(8 * kMillisecond, ThreadState::running);
    program.synchronize();
  });
  EXPECT_THAT(diagnosis.findings, IsEmpty());
}

TEST(Causes, TheSavingIsOnlyThePartThatIsNotHidden) {
  Simulation program;
  const Diagnosis diagnosis = diagnose_loop(program, 50, [&](int) {
    program.launch("long", 10 * kMillisecond);
    program.host(16 * kMillisecond, ThreadState::running, 41);
  });
  ASSERT_EQ(diagnosis.findings.size(), 1U);
  EXPECT_EQ(diagnosis.findings[0].cause, Cause::host_compute);
  EXPECT_NEAR(*diagnosis.findings[0].saving, 6.0 / 16, 0.02);
  EXPECT_EQ(program.recording().frames[diagnosis.findings[0].where].line, 41U);
}

TEST(Causes, AStallEveryHundredthStepShows) {
  Simulation program;
  const Diagnosis diagnosis = diagnose_loop(program, 1000, [&](int step) {
    program.launch("forward", kMillisecond);
    program.launch("backward", 2 * kMillisecond);
    program.synchronize();
    if (step % 100 == 50) program.host(20 * kMillisecond, ThreadState::file_write, 7);
  });
  const Steps& steps = *diagnosis.devices[0].trace->steps;
  EXPECT_NEAR(steps.median_ns, 3 * kMillisecond, 50 * kMicrosecond);
  EXPECT_EQ(steps.slow, 10U);
  EXPECT_EQ(steps.slow_every, 100U);
  EXPECT_EQ(steps.slowest[0].cause, Cause::host_wait);
}

TEST(Causes, WithNoSamplesALongGapIsUnknown) {
  Simulation program;
  for (int step = 0; step < 20; ++step) {
    program.launch("step", kMillisecond);
    program.host(9 * kMillisecond, ThreadState::running);
  }
  program.recording().host_samples.clear();
  const Diagnosis diagnosis = diagnose(program.finish());
  EXPECT_THAT(diagnosis.findings, IsEmpty());
  const TraceSummary& trace = *diagnosis.devices[0].trace;
  EXPECT_GT(trace.steady_idle_ns.at(Cause::unknown), trace.steady_ns * 3 / 4);
}

TEST(Causes, AdviceNamesOnlyWhatTheGpuHas) {
  const std::string t4 = fp32_products_on(7.5, "Tesla T4").findings.at(0).advice;
  EXPECT_THAT(t4, HasSubstr("float16"));
  EXPECT_THAT(t4, Not(testing::ContainsRegex("bfloat16|TF32")));
  EXPECT_THAT(fp32_products_on(8, "A100").findings.at(0).advice, HasSubstr("TF32"));
  EXPECT_THAT(fp32_products_on(6, "Tesla P100").findings, IsEmpty());
  EXPECT_THAT(fp32_products_on(7.5, "GeForce GTX 1660").findings, IsEmpty());
}

TEST(Causes, OneCopyEngineIsNamedAndIsNoFault) {
  Simulation program;
  program.device().copy_engines = 1;
  const Diagnosis diagnosis = diagnose_loop(program, 40, [&](int task) {
    program.copy(task / 2 % 2 == 0 ? Direction::to_device : Direction::to_host, 64 << 20, 1 + (task % 2));
  });
  const auto note = std::ranges::find(diagnosis.notes, Cause::streams_serialized, &Finding::cause);
  ASSERT_NE(note, diagnosis.notes.end());
  EXPECT_THAT(note->evidence, HasSubstr("one copy engine"));
}

TEST(Causes, UnderWslItSaysThatThereIsNoShareToRaise) {
  Simulation program;
  program.recording().add_fact("kernel", "5.15.167.4-microsoft-standard-WSL2");
  program.launch("one", kMillisecond);
  EXPECT_THAT(diagnose(program.finish()).processes.at(0).host_remarks, testing::Contains(HasSubstr("no GPU share")));
}

TEST(Causes, ManagedMemoryIsPointedOut) {
  Simulation program;
  program.recording().allocations.push_back({.bytes = 1 << 30, .memory = MemoryKind::managed});
  program.launch("one", kMillisecond);
  EXPECT_THAT(diagnose(program.finish()).devices.at(0).remarks, testing::Contains(HasSubstr("may be migrating")));
}

}  // namespace
}  // namespace gpuwhy
