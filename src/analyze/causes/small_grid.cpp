#include "analyze/causes/blame.hpp"

namespace gpuwhy::causes {
namespace {

/// The share of the multiprocessors that kernels occupy, over time.
class Occupation {
 public:
  explicit Occupation(const Evidence& evidence) {
    std::vector<std::pair<Nanos, double>> changes;
    for (const Work& item : evidence.timeline.work) {
      const double share = multiprocessor_share(evidence.recording, *item.operation);
      changes.emplace_back(item->start, share);
      changes.emplace_back(item->end, -share);
    }
    std::ranges::sort(changes);
    double level = 0;
    for (const auto& [time, change] : changes) {
      const double area =
          points_.empty()
              ? 0
              : points_.back().area + (std::min(level, 1.0) * static_cast<double>(time - points_.back().time));
      points_.push_back({time, area});
      level += change;
    }
  }

  /// Between the start of one operation and the end of one.
  double mean(Interval time) const { return ratio(area_at(time.end) - area_at(time.start), time.length()); }

 private:
  struct Point {
    Nanos time;
    double area;
  };
  double area_at(Nanos time) const { return std::ranges::lower_bound(points_, time, {}, &Point::time)->area; }

  std::vector<Point> points_;
};

class SmallGrid final : public Detector {
  void add(const Evidence& evidence) override {
    if (!evidence.device().multiprocessors) return;
    std::optional<Occupation> occupation;
    blame_.add(evidence, evidence.timeline.long_kernels, [&](Index i) -> std::optional<Nanos> {
      const Operation& kernel = evidence.operation(i);
      if (multiprocessor_share(evidence.recording, kernel) > limits::kSmallGrid ||
          evidence.kernels.is_collective(evidence.recording, kernel.name))
        return std::nullopt;
      if (!occupation) occupation.emplace(evidence);
      // Small kernels that run side by side fill the GPU together.
      const double filled = occupation->mean(when(kernel));
      if (filled > limits::kSmallGrid) return std::nullopt;
      return static_cast<Nanos>(filled * static_cast<double>(kernel.duration()));
    });
  }

  std::optional<Finding> conclude(const Accounts& accounts) const override {
    if (!blame_.matters(accounts)) return std::nullopt;
    const Operation& kernel = blame_.typical();
    const Reading multiprocessors = accounts.device().multiprocessors;
    return accounts.finding(
        blame_,
        Statement("small-grid")
            .text("kernel", kernel_label(accounts.recording.text(kernel.name)))
            .time("duration", kernel.duration())
            .count("blocks", accounts.recording.shapes[kernel.shape].blocks())
            .number("multiprocessors", multiprocessors),
        accounts.with_batch_room(Remedy("launch-more-blocks")).number("blocks", 2 * *multiprocessors));
  }

  WorkBlame blame_{Cause::small_grid};
};

}  // namespace

std::unique_ptr<Detector> small_grid() { return std::make_unique<SmallGrid>(); }

}  // namespace gpuwhy::causes
