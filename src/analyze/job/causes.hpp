// The causes that only a comparison of ranks shows, one file each.
#pragma once

#include "analyze/job/job.hpp"

namespace gpuwhy::job {

/// Lines the ranks' clocks up, matches their collectives, and splits each one's exposed time into waiting and transfer.
void match_collectives(std::vector<Rank>& ranks);

/// Sets `job.straggler` too.
std::optional<Finding> straggler(Job& job);

/// `straggling` is the share of the time that the straggler already accounts for.
std::optional<Finding> comm(const Job& job, double straggling);

/// Sets `job.stall` too.
std::optional<Finding> stalled(Job& job);

/// A finding on the whole job that points at one of its ranks.
Finding finding_on(const Rank& rank, Cause cause);

}  // namespace gpuwhy::job
