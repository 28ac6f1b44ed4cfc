#pragma once

#include <memory>

#include "record/journal.hpp"
#include "record/process_tree.hpp"

namespace gpuwhy {

/// The thread that samples every GPU into the journal.
class GpuWatcher {
 public:
  GpuWatcher(Journal& journal, ProcessTree& tree, Nanos period);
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
