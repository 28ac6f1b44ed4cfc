#pragma once

#include <functional>
#include <memory>

#include "record/journal.hpp"
#include "record/process_tree.hpp"

namespace gpuwhy {

/// How the PIDs that the driver lists are matched to processes.
enum class Naming : uint8_t {
  by_tracers,  ///< To the members of the tree that are known to have opened a GPU.
  members,     ///< To the members of the tree, which have no tracer.
  everyone,    ///< To any process of the machine.
};

struct SamplingPlan {
  Nanos period = 0;
  Naming naming = Naming::by_tracers;
  Nanos peak_period = kForever;     ///< The processes' memory is also polled this often between samples.
  bool skip_costly_calls = false;   ///< Spares the costly calls that a live view can do without.
  std::function<void()> on_sample;  ///< Called on the sampling thread after each sample, and if it cannot sample.
};

/// The thread that samples every GPU into the journal.
class GpuWatcher {
 public:
  GpuWatcher(Journal& journal, ProcessTree& tree, SamplingPlan plan);
  GpuWatcher(const GpuWatcher&) = delete;
  GpuWatcher& operator=(const GpuWatcher&) = delete;
  ~GpuWatcher() { stop(); }

  /// Opens the driver at once, and takes the first sample at `first`.
  void start(Nanos first);

  /// Takes a last sample. A call can hang on a sick GPU, so after a short wait the thread is cut off and left behind.
  void stop();

 private:
  class Loop;
  std::shared_ptr<Loop> loop_;
};

}  // namespace gpuwhy
