#pragma once

#include <map>
#include <unordered_map>

#include "model/recording.hpp"

namespace gpuwhy {

/// One process's device memory, replayed in order.
class Ledger {
 public:
  Ledger(const Recording& recording, ProcessId process) : rows_(recording.allocations), process_(process) {}

  /// Applies the next allocation or release up to `time`, and returns it.
  const Allocation* step(Nanos time) {
    while (next_ < rows_.size() && rows_[next_].time <= time) {
      const Allocation& row = rows_[next_++];
      if (row.process != process_ || (row.memory != MemoryKind::device && row.memory != MemoryKind::array)) continue;
      // A block from before tracing began is unknown, and one that is allocated twice was freed unseen.
      if (const auto old = live_.extract(row.address)) held_[old.mapped()->device] -= old.mapped()->bytes;
      if (!row.release) held_[row.device] += live_.emplace(row.address, &row).first->second->bytes;
      return &row;
    }
    return nullptr;
  }

  Ledger& advance(Nanos time) {
    while (step(time) != nullptr) {
    }
    return *this;
  }

  uint64_t held(DeviceId device) const {
    const auto found = held_.find(device);
    return found != held_.end() ? found->second : 0;
  }

  /// On the GPU where it holds most.
  std::pair<DeviceId, uint64_t> most_held() const {
    if (held_.empty()) return {};
    return *std::ranges::max_element(held_, {}, &std::pair<const DeviceId, uint64_t>::second);
  }

  const std::unordered_map<uint64_t, const Allocation*>& live() const { return live_; }

 private:
  const std::vector<Allocation>& rows_;
  ProcessId process_;
  size_t next_ = 0;
  std::unordered_map<uint64_t, const Allocation*> live_;
  std::map<DeviceId, uint64_t> held_;
};

}  // namespace gpuwhy
