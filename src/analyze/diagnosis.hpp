// What the analysis makes of a recording. Every output is drawn from this and the recording, and from nothing else.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "analyze/account/sample_summary.hpp"
#include "analyze/busy.hpp"
#include "analyze/memory.hpp"
#include "analyze/phase.hpp"

namespace gpuwhy {

namespace job {
struct Job;
struct Summary;
}  // namespace job

/// A stretch of idle time with one cause. A gap between two operations can be made of several.
struct IdlePiece {
  Nanos start = 0;
  Nanos end = 0;
  ProcessId process{};
  StackId stack{};  ///< What the host was doing, where a sample fell inside.
  Cause cause{};
};

/// The times between traced windows in which samples show that the GPU all but stopped.
struct Stalls {
  size_t count = 0;
  IntervalSet time;
  std::vector<Gap> longest;
};

struct KernelTotal {
  StringId name{};  ///< Of a kernel or a graph.
  uint64_t count = 0;
  Nanos total_ns = 0;
  ShapeId shape{};  ///< Of its longest run.
};

struct CopyTotal {
  Direction direction{};
  MemoryKind host_memory{};  ///< Pageable or pinned, for a copy to or from the host.
  uint64_t count = 0;
  Nanos total_ns = 0;
  Reading bytes;
};

struct RangeTotal {
  StringId name{};
  uint64_t count = 0;
  Nanos host_ns = 0;
  Nanos gpu_ns = 0;  ///< Of the operations launched inside it.
};

struct LineTotal {
  FrameId where{};
  double value = 0;
};

/// What tracing shows of one GPU, over the whole recording unless a name says "steady".
struct TraceSummary {
  uint64_t kernels = 0, graphs = 0, copies = 0, memsets = 0;
  Nanos kernel_ns = 0;
  Nanos span_ns = 0;  ///< From the first operation to the last, less untraced time.
  Nanos busy_ns = 0;
  std::map<Cause, Nanos> idle_ns;  ///< Adds up to `span_ns - busy_ns`.
  Nanos comm_ns = 0;
  Nanos comm_hidden_ns = 0;

  // The timeline, as far as `AnalyzerOptions` asked for one.
  IntervalSet traced;  ///< Outside this, nothing is known of the GPU's work.
  IntervalSet busy;
  std::vector<IdlePiece> idle;  ///< In order of time.

  Interval steady;      ///< After start-up and before shut-down.
  Nanos steady_ns = 0;  ///< Its traced time.
  Nanos steady_busy_ns = 0;
  std::map<Cause, Nanos> steady_idle_ns;
  Nanos steady_holes_ns = 0;          ///< Of the idle time, that in which work that the trace lacks may have run.
  Nanos queued_unknown_ns = 0;        ///< Of that of no known cause, that in which the next work had been launched.
  std::map<Cause, size_t> occasions;  ///< In how many steps the GPU idled for each cause.
  std::vector<Gap> longest_gaps;
  std::optional<Steps> steps;  ///< Of the phase that has them and takes most time.
  std::string steps_phase;
  double steady_steps = 0;   ///< With the last, which no next one ends.
  Nanos replayed_ns = 0;     ///< Its length in a replay with no fix, of which savings are shares.
  ProcessId main_process{};  ///< With the most operations.

  Nanos untraced_ns = 0;       ///< While a tracer was attached: between its windows, and where the trace was lost.
  Reading tracer_ns;           ///< An estimate of how much longer gpuwhy's tracing made the steady part.
  Nanos graph_tracing_ns = 0;  ///< Of that, what was taken out of the steady figures and the step's time for graphs.
  bool graph_tracing_estimated = false;  ///< Most of those graphs were never timed untraced.
  Stalls stalls;

  // Each with the largest first.
  std::vector<KernelTotal> top_kernels;
  std::vector<CopyTotal> copy_totals;
  std::vector<RangeTotal> range_totals;
  std::vector<LineTotal> gpu_ns_by_line;  ///< From the calls' stacks; where they have none, from samples.

  /// The share of the traced steady time that the GPU idles for `cause`.
  double idle_share(Cause cause) const {
    const auto found = steady_idle_ns.find(cause);
    return found != steady_idle_ns.end() && steady_ns > 0
               ? static_cast<double>(found->second) / static_cast<double>(steady_ns)
               : 0;
  }
};

struct NvLinkReport {
  NvLink link;
  std::optional<bool> active;  ///< At the last sample.
  Reading tx_bytes, rx_bytes;
  Statistic tx_bytes_per_s, rx_bytes_per_s;
  Reading errors;  ///< During the recording.
};

/// The copies between this GPU and one other.
struct PeerTotal {
  DeviceId peer{};
  uint64_t count = 0;
  Nanos total_ns = 0;
  Reading bytes;
};

/// How the rate varies among copies of one size, direction and kind of memory.
struct CopySpread {
  Direction direction{};
  MemoryKind host_memory{};
  double bytes = 0;  ///< Of each.
  uint64_t count = 0;
  double slow_bytes_per_s = 0, median_bytes_per_s = 0, fast_bytes_per_s = 0;  ///< The 5th, 50th and 95th percentile.
};

enum class NvLinkUse : uint8_t {
  unknown,
  absent,
  inactive,  ///< The GPU has links, and none is up.
  unused,
  bypassed,  ///< Unused, while traffic between GPUs crosses PCIe.
  used,
};

constexpr std::string_view name_of(NvLinkUse use) {
  constexpr std::string_view kNames[] = {"unknown", "absent", "inactive", "unused", "bypassed", "used"};
  return kNames[static_cast<size_t>(use)];
}

/// How a GPU is joined to the host and to other GPUs, and what crossed.
struct LinkReport {
  NvLinkUse nvlink_use{};
  std::vector<Statement> nvlink_answer;  ///< Whether NVLink is used; empty where that is unknown.
  std::vector<NvLinkReport> nvlinks;
  std::vector<PeerTotal> peer_copies;    ///< Largest first.
  std::vector<CopySpread> copy_spreads;  ///< Those that take most time first.
  Reading pcie_generation, pcie_width;   ///< The best that was seen under load: an idle link slows itself.
  Reading far_thread_share;  ///< Of the copied bytes, those whose thread ran on another node than the GPU's.
  Reading far_memory_share;  ///< Of the pinned memory, that on another node.
};

/// Whose entries the driver's list of a GPU's processes has.
struct Tenants {
  std::map<uint32_t, ProcessId> own;  ///< The driver's PIDs that are the recorded program's.

  // In the steady part.
  size_t others = 0;  ///< That are certainly not. In a container the driver may use other PIDs, so those left over.
  bool others_computed = false;  ///< One is known to have used the GPU, and not only to have held memory on it.
};

struct DeviceReport {
  DeviceId device{};
  std::optional<TraceSummary> trace;  ///< Nothing where no tracer could have seen its work.
  SampleSummary samples;
  SampleSummary steady_samples;    ///< The same over the steady part; over everything where there is none.
  SampleSummary held_samples;      ///< With no trace: the same while the program held the GPU.
  std::vector<Reading> sparkline;  ///< The busy share of equal parts of the time after start-up.
  Tenants tenants;
  BusyTime busy;
  std::vector<Statement> limit;    ///< For a GPU that is kept busy, what limits it.
  std::vector<Statement> remarks;  ///< What the trace cannot show.
  LinkReport links;
  std::vector<DeviceEvent> events;
  std::vector<LineTotal> idle_ns_by_line;  ///< With no trace: the lines that ran while samples show the GPU idle.
  bool busy_in_doubt = false;              ///< Much of the busy time may be waste that no cause can judge.
};

struct ProcessReport {
  ProcessId process{};
  bool worked = false;  ///< The trace has GPU work of its own.
  std::optional<uint64_t> peak_allocated_bytes;
  std::optional<uint64_t> peak_lower_bound_bytes;  ///< Where allocations were traced, but not all of them.
  std::optional<uint64_t> peak_sampled_bytes;
  DeviceId peak_device{};
  std::optional<Nanos> peak_time;
  std::vector<LineTotal> peak_bytes_by_line;  ///< Of the live tensors at their peak; or else of the allocations.
  MemoryReport memory;
  std::vector<Statement> memory_remarks;

  // Over the steady part.
  Reading cpu_cores;           ///< Used by the whole process.
  Reading cpu_cores_allowed;   ///< By its affinity and its cgroup's quota.
  Reading feeding_thread_cpu;  ///< The share of a core that the busiest thread that calls CUDA used.
  Reading spinning;            ///< The share of the time that it spent spinning inside CUDA calls.
  std::vector<Statement> host_remarks;
};

/// A process that the driver lists and `watch` could not find here, as one of another PID namespace.
struct UnmatchedProcess {
  uint32_t driver_pid = 0;
  std::optional<uint64_t> peak_sampled_bytes;
};

struct Diagnosis : Ranking {
  std::vector<Phase> phases;  ///< In the order in which they first begin.
  std::vector<Finding> once;  ///< On what happens once, the largest first.
  std::vector<DeviceReport> devices;
  std::vector<ProcessReport> processes;  ///< Those that used a GPU; where none did, the program itself.
  std::map<std::string, Reading> losses;
  std::vector<Statement> notices;  ///< What the recording lacks, and why.
  std::vector<UnmatchedProcess> unmatched;
  IntervalSet with_timeline;  ///< The time for which the devices have one.

  std::shared_ptr<job::Summary> summary;  ///< For comparing the recording with those of other ranks.
  std::shared_ptr<const job::Job> job;    ///< The ranks within it; null if it is neither distributed nor stalled.
};

}  // namespace gpuwhy
