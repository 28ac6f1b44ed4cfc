// What each operation and each call had to wait for, by CUDA's rules.
//
// Every lag is set so that the dependency that really held something up gives its recorded time, and no other gives a
// later one. A replay therefore reproduces the recording, and can only get shorter as dependencies are taken out.
#pragma once

#include <span>
#include <vector>

#include "analyze/graph/pauses.hpp"
#include "analyze/structure/timeline.hpp"

namespace gpuwhy {

enum class Reason : uint8_t {
  launch,  ///< Not an edge: nothing on the GPU held the work up.
  stream,
  event,
  default_stream,   ///< The legacy default stream and the blocking streams wait for each other.
  copy_engine,      ///< Copies in one direction share an engine.
  multiprocessors,  ///< Earlier kernels left no room.
  queue,            ///< Two streams share a hardware queue.
};

/// Something starts or returns no earlier than `lag` after the work `from` ends.
struct Edge {
  Nanos lag = 0;
  Index from = kNoIndex;
  Reason reason{};
};

/// Why a call may not return at once.
enum class Wait : uint8_t {
  none,
  sync,             ///< A synchronize, or a copy that blocks.
  pageable,         ///< A large copy that is staged through the driver's buffer.
  blocking_launch,  ///< CUDA_LAUNCH_BLOCKING.
  allocation,       ///< An allocation or free, which may wait for the whole device.
  queue,            ///< The launch queue was full.
};

struct WorkNode {
  Nanos latency = 0;  ///< From its call's return; or its start, where the call waits for the work.
  Index first_edge = 0;
  uint16_t edges = 0;
  Reason held_by{};
};

struct CallNode {
  Nanos cost = 0;  ///< What it takes when it has nothing to wait for.
  Index first_edge = 0;
  uint16_t edges = 0;
  Wait wait{};
  bool waits_for_own_work = false;
};

struct Dependencies {
  Dependencies(const Timeline& timeline, const Pauses& pauses);

  template <class Node>
  std::span<const Edge> edges_of(const Node& node) const {
    return std::span(edges).subspan(node.first_edge, node.edges);
  }

  std::vector<WorkNode> work;
  std::vector<CallNode> calls;
  std::vector<Edge> edges;
};

/// The share of the multiprocessors that an operation occupies: 1 where that is unknown, 0 for a copy.
double multiprocessor_share(const Recording& recording, const Operation& operation);

}  // namespace gpuwhy
