// The parts of a job, and the steps of its loops.
#pragma once

#include <map>

#include "analyze/finding.hpp"
#include "model/intervals.hpp"

namespace gpuwhy {

struct Gap {
  Interval time;
  Cause cause{};  ///< That of most of it.
  StackId stack{};
  FrameId where{};
  StringId range{};  ///< The innermost NVTX range around it.
};

/// The repeating step.
struct Steps {
  std::vector<Nanos> starts;   ///< On the GPU. Each step ends where the next starts; the last entry only ends one.
  Nanos median_ns = 0;         ///< Without other phases, and without waiting for requests.
  Nanos traced_median_ns = 0;  ///< With what tracing adds; only where most of the phase lies between windows.
  size_t operations = 0;       ///< In a typical step.
  size_t slow = 0;             ///< Steps that took far longer than the median.
  Nanos slow_excess_ns = 0;    ///< The time that those took beyond it.
  std::optional<size_t> slow_every;  ///< Where they come at a regular distance, that distance in steps.
  std::vector<Gap> slowest;          ///< Those steps, each with the cause and line of its longest gap.

  // What the mean step's time goes to.
  Nanos busy_ns = 0;
  std::map<Cause, Nanos> idle_ns;

  size_t total = 0;  ///< Also those that are not in `starts`, where no timeline was kept.

  size_t count() const { return total; }

  Nanos mean_ns() const {
    Nanos mean = busy_ns;
    for (const auto& [cause, idle] : idle_ns) mean += idle;
    return mean;
  }
};

enum class PhaseKind : uint8_t { import, setup, compile, train, evaluate, checkpoint, loop, other, exit };

constexpr std::string_view name_of(PhaseKind kind) {
  constexpr std::string_view kNames[] = {"import",     "setup", "compile", "train", "evaluate",
                                         "checkpoint", "loop",  "other",   "exit"};
  return kNames[static_cast<size_t>(kind)];
}

/// A part of the job as its author would name it. The phases of a recording cover its extent exactly, with no overlap.
struct Phase {
  std::string name;  ///< The user's function or range, or else after its kind. No two phases share one.
  PhaseKind kind{};
  bool is_named = false;  ///< By the user.
  Place where;
  bool steady = false;  ///< It would grow if the job ran longer.
  IntervalSet time;     ///< On the host: each time that the program was in it.

  /// The time that importing each package took in it, the largest first.
  std::vector<std::pair<std::string, Nanos>> packages;

  // Of the GPU that works most.
  Nanos traced_ns = 0;
  Reading busy_ns;  ///< Between windows, from the sampled utilization.
  std::optional<Steps> steps;
};

}  // namespace gpuwhy
