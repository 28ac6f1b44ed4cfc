#pragma once

#include <map>
#include <set>

#include "record/journal.hpp"
#include "sample/topology.hpp"

namespace gpuwhy {

/// Notes on which NUMA nodes the threads that copy run, and where the pinned memory lies. It does so from outside the
/// program, and not at all on a machine with one node.
class PlacementWatcher {
 public:
  explicit PlacementWatcher(Journal& journal);

  /// Learns from the calls and allocations that are about to be flushed, and takes a sample.
  void sample(Nanos now);

 private:
  struct Copier {
    pid_t pid = 0;
    std::set<ThreadId> threads;
    std::map<uint64_t, uint64_t> pinned;  ///< Bytes by address.
  };

  void learn();
  static std::map<uint32_t, double> pinned_bytes_by_node(const Copier& copier);

  Journal& journal_;
  std::map<int, uint32_t> node_of_cpu_;
  std::map<ProcessId, Copier> copiers_;
};

}  // namespace gpuwhy
