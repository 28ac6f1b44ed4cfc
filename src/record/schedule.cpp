// After the opening, this is a token bucket. Each period adds one allowance, up to `kMostCredit`. What the tracer sends
// is charged at its estimated cost in the program's time or in the file's bytes, whichever is the larger share of the
// budget, and tracing is on while credit remains. The moment at which the allowance comes is pseudo-random, seeded by
// the job and the period, so that ranks open their windows together without talking to each other.
#include "record/schedule.hpp"

#include <random>

namespace gpuwhy {
namespace {

/// Tracing plans to use this part of the budget. The rest is for sampling, and for slower machines.
constexpr double kPlannedShare = 0.5;

/// What a window adds to a call and its operation in PyTorch: 2 to 3 µs measured. A native launch pays 1 µs.
constexpr double kCallCostNs = 2'500;

/// What it adds to each kernel of a graph: 0.8 µs on the host, and up to 0.5 µs on the GPU.
constexpr double kNodeCostNs = 1'200;

/// What it adds to each migration of managed memory: 27 ms for the 8,200 of a step, measured.
constexpr double kMigrationCostNs = 3'300;

/// Where graphs cost this share of the time, the opening pauses after so many of their kernels. That times them
/// untraced, and keeps a program that tracing slows threefold from being slowed so for long.
constexpr double kNotableNodeShare = 0.01;
constexpr uint64_t kNodesBetweenPauses = 100'000;
constexpr Nanos kGraphPause = 500 * kMillisecond;

/// With a budget of 1%, and in proportion with another: 100 MB an hour.
constexpr double kBytesPerSecond = 28'000;
constexpr double kRowBytes = 6;

/// A program that never stops meeting new kernels, or that launches without pause, has had its opening after these.
constexpr Nanos kLongestOpening = 6;
constexpr uint64_t kMostOpeningOperations = 3'000'000;

constexpr double kMostCredit = 2;

}  // namespace

// Time counts where work arrived, and as steady where no new kernel came with it.
bool TraceSchedule::in_opening(Nanos wall_clock, const Traffic& traffic) {
  const Nanos tick = std::min(kSecond, budget_.opening);
  if (wall_clock >= tick_ends_ || tick_ends_ - wall_clock > tick) {
    tick_ends_ = wall_clock + tick;
    const bool worked = traffic.operations > charged_.operations;
    active_ns_ += worked ? tick : 0;
    steady_ns_ += worked && traffic.names == charged_.names ? tick : 0;
    charged_ = traffic;
  }
  return steady_ns_ < budget_.opening && active_ns_ < kLongestOpening * budget_.opening &&
         traffic.operations < kMostOpeningOperations;
}

bool TraceSchedule::pauses_for_graphs(Nanos wall_clock, const Traffic& traffic) {
  const bool paused = wall_clock < pause_ends_ && pause_ends_ - wall_clock <= kGraphPause;
  const uint64_t nodes = traffic.graph_nodes - nodes_before_;
  if (!paused && nodes > 0 && nodes < kNodesBetweenPauses) return false;
  const bool notable =
      static_cast<double>(nodes) * kNodeCostNs > kNotableNodeShare * static_cast<double>(wall_clock - nodes_since_);
  nodes_before_ = traffic.graph_nodes;
  nodes_since_ = wall_clock;
  if (paused || !notable || budget_.every_graph_launch) return paused;
  pause_ends_ = wall_clock + kGraphPause;
  return true;
}

// The moment differs from one period to the next, or it could fall in step with a program's own rhythm.
int64_t TraceSchedule::windows_opened(Nanos wall_clock) const {
  const int64_t period = wall_clock / budget_.period;
  std::seed_seq seed{job_, job_ >> 32U, static_cast<uint64_t>(period)};
  uint32_t drawn = 0;
  seed.generate(&drawn, &drawn + 1);
  const double opens = 0.75 * static_cast<double>(budget_.period) * drawn / UINT32_MAX;
  return period + (static_cast<double>(wall_clock % budget_.period) >= opens ? 1 : 0);
}

bool TraceSchedule::wants_trace(Nanos wall_clock, const Traffic& traffic) {
  if (opening_) {
    opening_ = in_opening(wall_clock, traffic);
    if (opening_) return !pauses_for_graphs(wall_clock, traffic);
    charged_ = traffic;
    window_ = windows_opened(wall_clock);
  }
  const double seconds = static_cast<double>(budget_.period) / kSecond;
  const double time = kPlannedShare * budget_.overhead * seconds * kSecond;
  const double rows = budget_.overhead * 100 * kBytesPerSecond * seconds / kRowBytes;
  const double spent = (static_cast<double>(traffic.calls - charged_.calls) * kCallCostNs) +
                       (static_cast<double>(traffic.graph_nodes - charged_.graph_nodes) * kNodeCostNs) +
                       (static_cast<double>(traffic.migrations - charged_.migrations) * kMigrationCostNs);
  credit_ -= std::max(spent / time, static_cast<double>(traffic.rows - charged_.rows) / rows);
  charged_ = traffic;
  if (const int64_t window = windows_opened(wall_clock); window != window_) {
    window_ = window;
    window_opened_ = wall_clock;
    credit_ = std::min(credit_ + 1, kMostCredit);
  }
  return budget_.window ? wall_clock >= window_opened_ && wall_clock - window_opened_ < *budget_.window : credit_ > 0;
}

}  // namespace gpuwhy
