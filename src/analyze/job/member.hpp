// Reading one member of a job out of a recording.
#pragma once

#include "analyze/account/trace.hpp"
#include "analyze/job/summary.hpp"

namespace gpuwhy::job {

/// A member in one segment, with only its collectives, on the recording's clock, and the shares of its time. `thread`
/// is the one that launches most.
Member measure(const Explained& gpu, Host::Thread thread, size_t most_collectives);

/// The same for the time that they cover together. `parts` are in order of time.
Member join(const std::vector<Member>& parts);

}  // namespace gpuwhy::job
