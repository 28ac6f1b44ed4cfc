#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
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

/// The first `most` of `rows` by falling `size`. Equal ones keep their order.
template <class Row, class Size>
std::vector<Row> largest_first(std::vector<Row> rows, Size size, size_t most = SIZE_MAX) {
  // Sorting positions, and not rows, makes one sort serve every type, which the compiler is slow to make anew.
  std::vector<std::pair<double, size_t>> order(rows.size());
  for (size_t i = 0; i < rows.size(); ++i) order[i] = {-static_cast<double>(std::invoke(size, rows[i])), i};
  std::sort(order.begin(), order.end());
  std::vector<Row> sorted;
  sorted.reserve(std::min(most, rows.size()));
  for (size_t i = 0; i < std::min(most, rows.size()); ++i) sorted.push_back(std::move(rows[order[i].second]));
  return sorted;
}

template <class Map>
auto values_of(const Map& map) {
  std::vector<typename Map::mapped_type> values;
  values.reserve(map.size());
  for (const auto& [key, value] : map) values.push_back(value);
  return values;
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

  void merge(const Tally& other) {
    for (const auto& [key, weight] : other) add(key, weight);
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
    return largest_first(std::vector<std::pair<Key, double>>(weights_.begin(), weights_.end()),
                         &std::pair<Key, double>::second);
  }

  auto begin() const { return weights_.begin(); }
  auto end() const { return weights_.end(); }

 private:
  std::map<Key, double> weights_;
  double total_ = 0;
};

/// A histogram of any number of values that are not negative, in bins that are at most 0.1% wide. A bin keeps the exact
/// sum of its values, and the `Example` that came with the first.
template <class Example = char>
class Histogram {
 public:
  struct Bin {
    uint64_t count = 0;
    double sum = 0;
    Example example{};

    double mean() const { return ratio(sum, count); }
  };

  template <class Value>
  void add(Value value, const Example& example = {}) {
    const auto number = static_cast<double>(value);
    Bin& bin = bins_[bin_of(number)];
    if (bin.count++ == 0) bin.example = example;
    bin.sum += number;
    ++all_.count;
    all_.sum += number;
  }

  uint64_t count() const { return all_.count; }
  double sum() const { return all_.sum; }

  /// The bin that `share` of the values lie below; an empty one where there are none.
  const Bin& quantile(double share) const {
    double below = std::round(share * (static_cast<double>(count()) - 1));
    for (const auto& [key, bin] : bins_) {
      below -= static_cast<double>(bin.count);
      if (below < 0) return bin;
    }
    return all_;
  }
  const Bin& median() const { return quantile(0.5); }

  /// With each value weighing as much as it is large.
  const Bin& weighted_median() const {
    double below = 0;
    for (const auto& [key, bin] : bins_) {
      below += bin.sum;
      if (below * 2 >= sum()) return bin;
    }
    return all_;
  }

  /// The bins whose mean is `least` or more, as one.
  Bin from(double least) const {
    Bin upper;
    for (const auto& [key, bin] : bins_) {
      if (bin.mean() >= least) upper = {upper.count + bin.count, upper.sum + bin.sum};
    }
    return upper;
  }

 private:
  /// A float's exponent, and the first ten bits of its mantissa.
  static uint32_t bin_of(double value) {
    return std::bit_cast<uint32_t>(static_cast<float>(std::max(value, 0.0))) >> 13U;
  }

  std::map<uint32_t, Bin> bins_;
  Bin all_;
};

}  // namespace gpuwhy
