#pragma once

#include <functional>

#include "analyze/dependencies.hpp"

namespace gpuwhy {

/// A change to the program. Each part is optional, and can only shorten: a longer answer is ignored.
struct Fix {
  using Shorten = std::function<Nanos(Index, Nanos)>;

  Shorten pause;     ///< The host's time before a call.
  Shorten cost;      ///< A call's own time.
  Shorten duration;  ///< Of work.
  Shorten lag;       ///< Between work and whatever it follows.
  std::function<bool(Index call)> stops_waiting;
  std::function<bool(Index call)> stops_unseen_wait;
  std::function<bool(Index work, const Edge&)> drops;
};

/// Runs the steady part again in simulated time, under the same dependencies.
class Replay {
 public:
  Replay(const Timeline& timeline, const Pauses& pauses, const Dependencies& dependencies, Interval steady);

  /// The length of the steady part with `fix` made, and `tracer_cost` taken off each launch.
  Nanos length(const Fix& fix, Nanos tracer_cost) const;

  /// The share of the traced steady time that `fix` would save the program when it is not being traced.
  double saving(const Fix& fix) const;

 private:
  const Timeline& timeline_;
  const Pauses& pauses_;
  const Dependencies& dependencies_;
  Interval steady_;
  Index first_call_ = kNoIndex;  ///< Earlier calls keep their recorded times.
  Nanos unfixed_ = 0;
};

}  // namespace gpuwhy
