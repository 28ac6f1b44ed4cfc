// The thresholds for jobs of several ranks, with where each value comes from.
#pragma once

#include "analyze/thresholds.hpp"

namespace gpuwhy::limits {

/// The ranks of a collective leave it together: 4 to 26 µs apart in a trace of two H100s, and up to 330 µs apart in
/// one of 128 ranks. Ends are taken for one within these bounds, and the nearer the denser collectives are.
constexpr Nanos kSharpestEnd = 20 * kMicrosecond;
constexpr Nanos kLoosestEnd = kMillisecond;

/// NTP keeps the hosts of a cluster this close. Without it, quartz drifts by less than one part in 10,000.
constexpr Nanos kSynchronizedClocks = 5 * kMillisecond;
constexpr Nanos kDriftDivisor = 10'000;

/// A program whose other work is less of its time than this does nothing but communicate, as a benchmark of NCCL does.
constexpr double kOnlyCommunicates = 0.001;

/// A share that is estimated from fewer samples of a thread is off by 10% or more.
constexpr size_t kFewestHostSamples = 100;

/// Progress has stopped after this long, and after this many times the longest that the program stood still before.
constexpr Nanos kStall = 10 * kSecond;
constexpr Nanos kStallFactor = 3;

/// The same for a job that was not seen to work at all. It is most of a capture of the default length.
constexpr Nanos kStallThroughout = 8 * kSecond;

/// A kernel that waits hardly touches the memory. Below the second, the GPU does nothing.
constexpr double kWaitingMemoryPct = 2;
constexpr double kIdlePct = 0.5;

/// A rank that computes, compiles or writes a checkpoint holds the others up for a while, and is given longer.
constexpr Nanos kStallAtWork = 60 * kSecond;

/// Only a thread that has moved this often can be said to have stopped.
constexpr size_t kFewestMoves = 20;

/// From the signal or watchdog that ends a hung job to the last sample of it. torchrun kills after 30 s.
constexpr Nanos kTeardown = 35 * kSecond;

/// A GPU that reads this busy while nothing ends on it is inside one kernel.
constexpr double kHeldBusyPct = 90;

}  // namespace gpuwhy::limits
