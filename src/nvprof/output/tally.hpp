// The rows of a summary: the times of all things of one name, added up.
#pragma once

#include <string_view>
#include <unordered_map>
#include <vector>

#include "nvprof/output/printer.hpp"

namespace gpuwhy::nvprof {

struct Total {
  std::string_view name;
  double sum = 0;
  double least = 0;
  double most = 0;
  int64_t count = 0;
  int64_t from_device = 0;  ///< How many of `count` another kernel launched.
  bool is_kernel = false;
  uint32_t hash = 0;

  void add(double value);
  double mean() const { return std::floor(sum / static_cast<double>(count)); }
};

class Tally {
 public:
  explicit Tally(Printer& out) : out_(out) {}

  void add(const Work& work);
  void add(const ApiCall& call);

  /// Longest first, with ties as nvprof orders them.
  std::vector<Total> work() const { return work_.longest_first(); }
  std::vector<Total> calls() const { return calls_.longest_first(); }

 private:
  /// Totals in the order of their first event.
  struct Group {
    std::vector<Total> totals;
    std::unordered_map<uint64_t, size_t> index;

    Total& operator[](uint64_t key);
    std::vector<Total> longest_first() const;
  };

  Printer& out_;
  Group work_;
  Group calls_;
};

}  // namespace gpuwhy::nvprof
