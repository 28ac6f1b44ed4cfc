#pragma once

#include <map>
#include <unordered_map>

#include "model/recording.hpp"

namespace gpuwhy {

/// One process's device memory, replayed in order.
class Ledger {
 public:
  struct Block {
    Nanos time = 0;
    uint64_t bytes = 0;
    DeviceId device{};
    FrameId line{};
    uint64_t serial = 0;
  };

  static bool counts(const Allocation& row) {
    return row.memory == MemoryKind::device || row.memory == MemoryKind::array;
  }

  /// Takes an allocation or a release that `counts`.
  void apply(const Allocation& row, FrameId line = {}) {
    // A block from before tracing began is unknown, and one that is allocated twice was freed unseen.
    if (const auto old = live_.extract(row.address)) {
      held_[old.mapped().device] -= old.mapped().bytes;
      by_line_[{old.mapped().device, old.mapped().line}] -= old.mapped().bytes;
    }
    if (row.release) return;
    live_.emplace(row.address, Block{row.time, row.bytes, row.device, line, ++serial_});
    held_[row.device] += row.bytes;
    by_line_[{row.device, line}] += row.bytes;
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

  using ByLine = std::map<std::pair<DeviceId, FrameId>, uint64_t>;
  const ByLine& by_line() const { return by_line_; }
  const std::unordered_map<uint64_t, Block>& live() const { return live_; }
  uint64_t serial() const { return serial_; }

 private:
  uint64_t serial_ = 0;  ///< Counts the allocations.
  std::unordered_map<uint64_t, Block> live_;
  std::map<DeviceId, uint64_t> held_;
  ByLine by_line_;
};

}  // namespace gpuwhy
