#pragma once

#include <algorithm>
#include <cstdint>

namespace gpuwhy {

/// Blocks from fewer rounds of a loop may all belong to one step.
constexpr uint32_t kFewestRounds = 4;

/// Whether the live blocks of one place, from so many rounds, are still piling up. `first`, `last` and `now` count all
/// allocations, and not time, since a failing allocator first waits for the GPU.
constexpr bool piles_up(uint32_t rounds, uint64_t first, uint64_t last, uint64_t now) {
  return rounds >= kFewestRounds && now - last <= std::max(3 * (last - first) / (rounds - 1), (last - first) / 4);
}

}  // namespace gpuwhy
