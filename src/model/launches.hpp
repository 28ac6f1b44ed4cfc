#pragma once

#include <cstdint>
#include <vector>

#include "model/recording.hpp"

namespace gpuwhy {

/// A position in one of a recording's tables of events.
using Index = uint32_t;
constexpr Index kNoIndex = UINT32_MAX;

/// Finds calls by their correlation id.
class CallIndex {
 public:
  explicit CallIndex(const Recording& recording);

  /// The position in `recording.calls`, or `kNoIndex`. Of nested calls that share an id, the outermost.
  Index find(ProcessId process, uint64_t correlation) const;
  Index launch_of(const Operation& operation) const { return find(operation.process, operation.correlation); }

 private:
  const std::vector<Call>& calls_;
  std::vector<Index> order_;
  mutable size_t last_ = 0;  ///< Lookups mostly come in order, so each starts near the one before.
};

}  // namespace gpuwhy
