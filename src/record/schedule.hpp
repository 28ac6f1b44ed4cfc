// When `--trace auto` traces. docs/overhead.md gives the reasons for the numbers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "model/types.hpp"

namespace gpuwhy {

struct TraceBudget {
  double overhead = 0.01;           ///< The share by which the program may be slowed.
  Nanos opening = 10 * kSecond;     ///< Of GPU work after start-up, all of which is traced.
  Nanos period = 60 * kSecond;      ///< One window opens in each.
  std::optional<Nanos> window;      ///< Its length, whatever that costs.
  bool every_graph_launch = false;  ///< The opening has no pauses for timing graphs.
};

/// What a tracer has sent so far.
struct Traffic {
  uint64_t calls = 0;  ///< These take the program's time,
  uint64_t rows = 0;   ///< and these, of every kind, the file's bytes.
  uint64_t operations = 0;
  uint64_t graph_nodes = 0;  ///< Of those.
  size_t names = 0;
  uint64_t migrations = 0;
};

/// Decides for one process. After the opening, a window opens once in each period of the wall clock, and stays open
/// until that period's allowance is spent. A program that launches little is therefore always traced.
class TraceSchedule {
 public:
  /// Schedules with one `job` open their windows at the same moments.
  TraceSchedule(const TraceBudget& budget, uint64_t job) : budget_(budget), job_(job) {}

  bool wants_trace(Nanos wall_clock, const Traffic& traffic);

  /// What was traced on request is not charged to the budget.
  void exempt(const Traffic& traffic) { charged_ = traffic; }

 private:
  bool in_opening(Nanos wall_clock, const Traffic& traffic);
  bool pauses_for_graphs(Nanos wall_clock, const Traffic& traffic);
  int64_t windows_opened(Nanos wall_clock) const;

  TraceBudget budget_;
  uint64_t job_;
  Traffic charged_;

  bool opening_ = true;
  Nanos tick_ends_ = 0;
  Nanos active_ns_ = 0;
  Nanos steady_ns_ = 0;

  uint64_t nodes_before_ = 0;  ///< The opening's graph nodes up to `nodes_since_`.
  Nanos nodes_since_ = 0;
  Nanos pause_ends_ = 0;

  int64_t window_ = 0;
  Nanos window_opened_ = 0;
  double credit_ = 2;  ///< In allowances. Records arrive late, so a window overdraws, and the next is shorter for it.
};

}  // namespace gpuwhy
