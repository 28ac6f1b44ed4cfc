#pragma once

#include <array>

#include "analyze/statistics.hpp"
#include "analyze/structure/timeline.hpp"

namespace gpuwhy {

/// How busy a GPU was in each of a few equal parts of a time: by its trace, or else by its samples.
class Sparkline {
 public:
  explicit Sparkline(Interval time) : start_(time.start), width_(time.length() / static_cast<Nanos>(kCells)) {}

  void add(const Timeline& timeline, Interval steady) {
    for (size_t i = 0; i < kCells; ++i) {
      const Nanos from = start_ + (width_ * static_cast<Nanos>(i));
      const Interval cell{std::max(from, steady.start), std::min(from + width_, steady.end)};
      traced_[i].add(static_cast<double>(timeline.busy.overlap(cell)),
                     static_cast<double>(timeline.traced.overlap(cell)));
    }
  }

  void add(const Sample& sample) {
    if (width_ <= 0 || sample.time < start_ || !sample.utilization_pct) return;
    if (const auto cell = static_cast<size_t>((sample.time - start_) / width_); cell < kCells)
      sampled_[cell].add(*sample.utilization_pct / 100, 1);
  }

  /// Empty where there are too few `samples` to draw it from.
  std::vector<Reading> shares(bool traced, uint64_t samples) const {
    std::vector<Reading> all;
    if (!traced && samples < kCells) return all;
    for (const Cell& cell : traced ? traced_ : sampled_) all.emplace_back(cell.busy / cell.known);
    return all;
  }

 private:
  static constexpr size_t kCells = 12;

  struct Cell {
    double busy = 0, known = 0;

    void add(double more_busy, double more_known) { *this = {busy + more_busy, known + more_known}; }
  };

  Nanos start_ = 0;
  Nanos width_ = 0;
  std::array<Cell, kCells> traced_, sampled_;
};

}  // namespace gpuwhy
