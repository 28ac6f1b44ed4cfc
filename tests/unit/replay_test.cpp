#include "analyze/graph/replay.hpp"

#include <filesystem>

#include "analyze/account/idle.hpp"
#include "analyze/analyzer.hpp"
#include "import/load.hpp"
#include "property.hpp"
#include "simulation.hpp"

namespace gpuwhy {
namespace {

/// A loop over a random body.
Recording any_program() {
  struct Action {
    int kind;
    Nanos size;
    uint32_t stream;
  };
  std::vector<Action> body(any_between<size_t>(0, 10));
  for (Action& action : body)
    action = {any_between(0, 7), Nanos{1} << any_between(10, 22), any_between<uint32_t>(0, 3)};
  Simulation program;
  for (int step = any_between(1, 12); step > 0; --step) {
    program.launch("first", 20 * kMicrosecond);
    for (const auto& [kind, size, stream] : body) {
      if (kind <= 1) program.launch(kind == 0 ? "wide" : "narrow", size, stream, kind == 0 ? 4096 : 4);
      if (kind == 2 || kind == 3)
        program.copy(kind == 2 ? Direction::to_device : Direction::to_host, static_cast<double>(size), stream);
      if (kind == 4) program.synchronize();
      if (kind == 5) program.free();
      if (kind >= 6) program.host(size, kind == 6 ? ThreadState::running : ThreadState::sleeping);
    }
  }
  return program.finish();
}

struct Analysis {
  explicit Analysis(const Recording& source) : segment(source) {}

  Segment segment;
  GpuGraph graph{segment, segment.recording.operations.front().device};
  const Timeline& timeline = graph.timeline;
  const Phases& phases = graph.phases;
  const Replay& replay = graph.replay;
};

/// Each bit of `parts` takes one kind of thing out, for a scattered share of the calls and the work.
Fix fix_of(unsigned parts) {
  const auto halve = [](Index i, Nanos time) { return i % 3 != 0 ? time / 2 : time; };
  Fix fix;
  if ((parts & 1U) != 0) fix.pause = halve;
  if ((parts & 2U) != 0) fix.cost = halve;
  if ((parts & 4U) != 0) fix.duration = halve;
  if ((parts & 8U) != 0) fix.lag = halve;
  if ((parts & 16U) != 0) fix.stops_waiting = [](Index call) { return call % 3 != 0; };
  if ((parts & 32U) != 0) fix.drops = [](Index, const Edge& edge) { return edge.reason != Reason::stream; };
  return fix;
}

bool idle_adds_up(const Recording& recording) {
  const Diagnosis diagnosis = diagnose(recording);
  const TraceSummary& trace = *diagnosis.devices[0].trace;
  Nanos idle = 0;
  for (const auto& [cause, time] : trace.idle_ns) idle += time;
  const auto is_misplaced = [&](const IdlePiece& piece) {
    return piece.end <= piece.start || trace.busy.overlap(when(piece)) > 0;
  };
  return idle == trace.span_ns - trace.busy_ns && std::ranges::none_of(trace.idle, is_misplaced);
}

TEST(Replay, WithNothingRemovedGivesTheRecordedTime) {
  for_all([] {
    const Recording recording = any_program();
    const Analysis analysis(recording);
    RC_ASSERT(analysis.replay.length({}, 0) == analysis.phases.steady.length());
  });
}

TEST(Replay, RemovingMoreNeverLengthensIt) {
  for_all([] {
    const Recording recording = any_program();
    const Analysis analysis(recording);
    const auto some = any_between(0U, 63U);
    const auto more = some | any_between(0U, 63U);
    RC_ASSERT(analysis.replay.length(fix_of(some), 0) <= analysis.replay.length({}, 0));
    RC_ASSERT(analysis.replay.length(fix_of(more), 0) <= analysis.replay.length(fix_of(some), 0));
  });
}

TEST(Idle, NoFixOfItsChargesSavesMoreThanACausesIdleTime) {
  for_all([] {
    const Recording recording = any_program();
    const Analysis analysis(recording);
    const Idle idle = attribute_idle(analysis.graph, false);
    for (const Cause cause : {Cause::sync, Cause::alloc, Cause::launch_bound}) {
      const Fix fix = cause == Cause::launch_bound ? without_launch_costs(analysis.graph, idle)
                                                   : without_waits(analysis.graph, idle, cause);
      RC_ASSERT(analysis.replay.length({}, 0) - analysis.replay.length(fix, 0) <= idle.steady(cause));
    }
  });
}

TEST(Idle, AddsUpToTheSpanLessTheBusyTime) {
  for_all([] { RC_ASSERT(idle_adds_up(any_program())); });
}

TEST(Replay, HoldsOnRealRecordings) {
  size_t tried = 0;
  for (const auto& file : std::filesystem::directory_iterator(GPUWHY_TEST_DATA "/recordings")) {
    if (file.path().extension() != ".gpuwhy") continue;
    const Recording recording = load(file.path());
    if (recording.operations.empty()) continue;
    const Analysis analysis(recording);
    // A replay leaves out the idle time at the end of each window.
    const Nanos traced = analysis.timeline.traced.overlap(analysis.phases.steady);
    const Nanos slack = traced == analysis.phases.steady.length() ? 0 : traced / 20;
    EXPECT_LE(analysis.replay.length({}, 0), traced) << file;
    EXPECT_GE(analysis.replay.length({}, 0), traced - slack) << file;
    EXPECT_LE(analysis.replay.length(fix_of(63), 0), analysis.phases.steady.length()) << file;
    EXPECT_TRUE(idle_adds_up(recording)) << file;
    ++tried;
  }
  EXPECT_GT(tried, 0U);
}

}  // namespace
}  // namespace gpuwhy
