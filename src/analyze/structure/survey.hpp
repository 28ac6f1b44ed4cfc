// The first pass over a recording: where each process was in its own code, and what it launched from there.
//
// Phases can be told only once the whole run is known, and every later stage needs them. So this pass keeps a summary
// that is small beside the recording. It follows the thread that launches kernels, by its samples and by the stacks of
// its calls. A thread that waits for the GPU stays where it last launched, since that is the work which it waits for.
#pragma once

#include <memory>
#include <unordered_map>

#include "analyze/structure/rhythm.hpp"
#include "model/intervals.hpp"

namespace gpuwhy {

/// A place in the program's structure.
struct Site {
  PathId path{};
  Doing doing{};
  StringId range{};  ///< The innermost of the program's long ranges around it.

  Roles roles;  ///< Of all the stacks seen there.
  Tally<ThreadState> states;
  uint32_t importing = 0;  ///< Of its samples.
  uint32_t awaiting = 0;
  uint32_t synchronizing = 0;
  Tally<FrameId> packages;  ///< The time in imports, by a frame of the package.

  bool only_waits() const { return synchronizing * 2 > states.total(); }
};

/// The process is at `site` from `start` until the next stay. Site 0 is outside the program's own code.
struct Stay {
  Nanos start = 0;
  uint32_t site = 0;
};

/// What the first pass knows of one process.
struct Course {
  struct OnGpu {
    uint64_t operations = 0;
    IntervalSet working;  ///< From each launch to the end of its work, with short gaps closed.
  };

  std::vector<Site> sites{1};
  std::vector<Stay> stays;
  std::set<std::pair<uint32_t, uint32_t>> in_one_step;  ///< Sites that follow each other inside a marked step.
  bool framed = false;      ///< It has stacks of the user's code. If not, each kind of work stands for a site.
  bool by_samples = false;  ///< Its calls have no stacks, so a launch has the site of the nearest sample.

  /// In the order of their calls: the first ones, and a stretch from each line or kernel that is new.
  std::vector<LaunchRow> launches;
  bool cut_short = false;  ///< Some were left out.
  std::vector<Nanos> allocations;
  std::map<DeviceId, OnGpu> gpus;
  IntervalSet traced;

  IntervalSet compiling;
  IntervalSet building;  ///< The part of compiling that a cache spares.
  IntervalSet loading;   ///< Weights.
  double loaded_bytes = 0;
  Nanos bytecode_ns = 0;  ///< In which imports compile Python's source.
};

/// Whether a launch is part of an optimizer's step. A Python stack decides that; with none, the kernel's name.
class OptimizerKernels {
 public:
  bool has(const Recording& recording, const CallPaths::Place& place, const Operation& operation);

 private:
  std::vector<int8_t> by_name_;
};

class Survey {
 public:
  explicit Survey(const Recording& recording);
  ~Survey();

  /// Takes the events of a sorted recording, which follow those given before.
  void add(const Recording& stretch);

  /// Once, after the last stretch.
  std::map<ProcessId, Course> finish();

  std::shared_ptr<const StackReader> stacks;
  std::shared_ptr<const CallPaths> paths;
  std::unordered_map<uint64_t, Nanos> first_runs;  ///< When each kind of kernel first started.
  std::map<DeviceId, IntervalSet> utilized;        ///< When each GPU had work, by its samples.
  std::map<ProcessId, Nanos> first_listed;         ///< By the driver, which is once a process has a context.

 private:
  class Follower;
  Follower* follower(const Recording& recording, ProcessId process);

  std::vector<std::unique_ptr<Follower>> followers_;
  std::map<DeviceId, Nanos> sampled_;
};

}  // namespace gpuwhy
