// Gives every idle nanosecond one cause, by following the work that ended each gap back to what held it up.
#pragma once

#include <vector>

#include "analyze/dependencies.hpp"
#include "analyze/diagnosis.hpp"

namespace gpuwhy {

/// Idle time that is one call's doing: its own length, and the refilling of the queue that it let drain.
struct CallBlame {
  Nanos idle = 0;
  Cause cause{};
};

struct Idle {
  std::vector<IdlePiece> pieces;
  std::vector<CallBlame> calls;  ///< For each of the timeline's calls, over the steady part.
};

/// `shared` says that another process holds a context on the GPU.
Idle attribute_idle(const Timeline& timeline, const Phases& phases, const Host& host, const Pauses& pauses,
                    const Dependencies& dependencies, bool shared);

/// The time in a call, after all that it waited for had ended, that its thread spent waiting for a CPU.
Nanos starved_in_call(const Timeline& timeline, const Host& host, const Dependencies& dependencies, Index call);

/// Whether a call launches one of many small copies, or only waits for one.
bool serves_small_copy(const Timeline& timeline, Index call);

}  // namespace gpuwhy
