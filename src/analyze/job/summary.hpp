// What is kept of a recording in order to compare it with others. It is small, and needs the recording no more.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "analyze/diagnosis.hpp"

namespace gpuwhy::job {

/// One run of a collective's kernel. Its times are the wall clock's, where the recording knows that.
struct Collective {
  Nanos start = 0;
  Nanos end = 0;
  Nanos exposed = 0;  ///< The part of it with no other kernel beside it.
  Nanos tail = 0;     ///< The part of `exposed` that reaches to its end without a break.
  uint32_t kind = 0;  ///< Equal for equal names, in any recording.
  bool steady = false;
};

/// A line at which the rank's own host keeps its GPU idle.
struct IdleShare {
  Cause cause{};
  Place where;
  double share = 0;
};

/// Another thread of a member, or of a process below it.
struct ThreadPlace {
  int32_t pid = 0;
  ThreadId thread = 0;
  ThreadState state{};
  Place where;
};

/// Where the thread that feeds the GPU was when the recording ended.
struct LastSeen {
  std::vector<Place> stack;  ///< From the innermost frame.
  Place where;
  ThreadState state{};
  Nanos stuck_ns = 0;  ///< For how long it had stood there with no work ending, if that is far longer than usual.
  Nanos quiet_ns = 0;  ///< Since its last operation ended.
  Reading utilization_pct;
  bool exited = false;  ///< Well before the recording ended.
  bool awaits_ranks = false;
  bool awaits_requests = false;
  bool stuck_throughout = false;    ///< It stood there already when the recording began.
  std::vector<ThreadPlace> others;  ///< Only for one that is stuck.
};

/// A process on one GPU: a rank, or what takes a rank's place where no launcher numbered them.
struct Member {
  int32_t rank = -1;
  int32_t pid = 0;
  int32_t device_index = -1;
  std::string host;
  std::string gpu;  ///< A `Gpu::key`.
  ProcessId process{};
  DeviceId device{};

  // Over the whole recording.
  Nanos comm_ns = 0;
  Nanos hidden_ns = 0;
  std::vector<Collective> collectives;  ///< The latest, by their ends.

  /// The traced steady time that `collectives` reach back over. The shares below are of this, and hold if it is not 0.
  Nanos compared_ns = 0;
  double working = 0;       ///< Its GPU runs its work, collectives aside.
  double exposed = 0;       ///< It is in a collective, on the GPU or on the host, and the GPU does nothing else for it.
  double hidden = 0;        ///< A collective runs beside other kernels, and so within `working`.
  double holding = 0;       ///< The part of `exposed` that other work, or the host, was waiting for.
  size_t host_samples = 0;  ///< Where the shares are estimates from the host, how many samples they rest on.
  Place comm_line;
  std::vector<IdleShare> idle_shares;  ///< Largest first.

  LastSeen last;

  bool communicates() const { return rank >= 0 || comm_ns > 0; }
};

/// A GPU that the program used, or held without using it.
struct Gpu {
  std::string key;  ///< The same in every recording that knows which GPU it is.
  std::string name;
  Nanos held_ns = 0;
  Nanos steady_ns = 0;  ///< Traced or not.
  Reading busy;         ///< The share of the steady time; with no trace, utilization.
  Reading power_w;
};

struct Summary {
  std::string path;
  std::string job;
  std::string command;
  int32_t world_size = 0;  ///< 0 is unknown.
  Nanos start = 0;         ///< On the wall clock; 0 is unknown.
  Nanos duration_ns = 0;
  bool damaged = false;
  bool distributed = false;  ///< It has a rank or a collective.
  std::vector<int32_t> ranks;
  std::vector<Gpu> gpus;
  std::vector<Member> members;
  std::vector<Finding> findings;  ///< Its own, without those on the job.
  std::map<std::string, Reading> losses;
  std::vector<Statement> notices;
};

}  // namespace gpuwhy::job
