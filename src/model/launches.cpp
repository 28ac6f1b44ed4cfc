#include "model/launches.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace gpuwhy {

CallIndex::CallIndex(const Recording& recording) : calls_(recording.calls), order_(recording.calls.size()) {
  std::iota(order_.begin(), order_.end(), 0);
  const auto key = [&](Index i) { return std::pair(calls_[i].process, calls_[i].correlation); };
  if (!std::ranges::is_sorted(order_, {}, key)) std::ranges::stable_sort(order_, {}, key);
}

Index CallIndex::find(ProcessId process, uint64_t correlation) const {
  if (correlation == 0 || order_.empty()) return kNoIndex;
  const auto key = [&](Index i) { return std::pair(calls_[i].process, calls_[i].correlation); };
  const std::pair wanted(process, correlation);
  if (last_ + 1 < order_.size() && key(order_[last_ + 1]) == wanted && key(order_[last_]) != wanted)
    return order_[++last_];
  constexpr size_t kNear = 16;
  auto first = order_.begin();
  auto last = order_.end();
  if (last_ + kNear < order_.size() && key(order_[last_]) < wanted && wanted < key(order_[last_ + kNear])) {
    first += static_cast<ptrdiff_t>(last_);
    last = first + kNear;
  }
  const auto found = std::ranges::lower_bound(first, last, wanted, {}, key);
  if (found == last || key(*found) != wanted) return kNoIndex;
  last_ = static_cast<size_t>(found - order_.begin());
  return *found;
}

}  // namespace gpuwhy
