#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "model/types.hpp"

namespace gpuwhy {

/// An index of a table by GPU, so that going through every GPU's rows reads the table once and not once for each.
template <class Row>
class ByDevice {
 public:
  explicit ByDevice(const std::vector<Row>& table) {
    for (const Row& row : table) rows_[row.device].push_back(&row);
  }

  /// In the table's order.
  std::span<const Row* const> operator[](DeviceId device) const {
    const auto found = rows_.find(device);
    return found != rows_.end() ? std::span(found->second) : std::span<const Row* const>();
  }

 private:
  std::unordered_map<DeviceId, std::vector<const Row*>> rows_;
};

}  // namespace gpuwhy
