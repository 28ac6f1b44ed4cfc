#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <map>
#include <utility>
#include <vector>

namespace gpuwhy {

/// The value that `share` of `values` lie below; zero where there are none.
template <class Value>
Value quantile(std::vector<Value> values, double share) {
  if (values.empty()) return {};
  const auto at = values.begin() + std::lround(share * static_cast<double>(values.size() - 1));
  std::nth_element(values.begin(), at, values.end());
  return *at;
}

template <class Value>
Value median(std::vector<Value> values) {
  return quantile(std::move(values), 0.5);
}

template <class Part, class Whole>
double ratio(Part part, Whole whole) {
  return whole > 0 ? static_cast<double>(part) / static_cast<double>(whole) : 0;
}

/// Adds up weights by key.
template <class Key>
class Tally {
 public:
  template <class Weight = int>
  void add(const Key& key, Weight weight = 1) {
    weights_[key] += static_cast<double>(weight);
    total_ += static_cast<double>(weight);
  }

  bool empty() const { return weights_.empty(); }
  double total() const { return total_; }

  double share(const Key& key) const {
    const auto found = weights_.find(key);
    return found != weights_.end() ? ratio(found->second, total_) : 0;
  }

  /// The heaviest key; a default one where there is none.
  Key top() const {
    return empty() ? Key{} : std::ranges::max_element(weights_, {}, &std::pair<const Key, double>::second)->first;
  }

  /// The weighted median of the keys; a default one where there is none.
  Key median() const {
    double below = 0;
    for (const auto& [key, weight] : weights_) {
      below += weight;
      if (below * 2 > total_) return key;
    }
    return {};
  }

  /// Heaviest first.
  std::vector<std::pair<Key, double>> ranked() const {
    std::vector<std::pair<Key, double>> all(weights_.begin(), weights_.end());
    std::stable_sort(all.begin(), all.end(), [](const auto& a, const auto& b) { return a.second > b.second; });
    return all;
  }

  auto begin() const { return weights_.begin(); }
  auto end() const { return weights_.end(); }

 private:
  std::map<Key, double> weights_;
  double total_ = 0;
};

}  // namespace gpuwhy
