#include <fmt/core.h>

#include "analyze/causes/causes.hpp"
#include "analyze/kernel_names.hpp"
#include "base/units.hpp"

namespace gpuwhy::causes {
namespace {

/// The share of the multiprocessors that kernels occupy, over time.
class Load {
 public:
  explicit Load(const Evidence& evidence) {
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

}  // namespace

Verdict small_grid(const Evidence& evidence) {
  const Reading multiprocessors = evidence.device().multiprocessors;
  if (!multiprocessors) return std::nullopt;
  std::vector<std::optional<bool>> collectives(evidence.timeline.signatures);
  const auto is_small = [&](Index i) {
    const Operation& kernel = evidence.operation(i);
    if (kernel.kind != OperationKind::kernel || kernel.duration() < limits::kLongKernel ||
        multiprocessor_share(evidence.recording, kernel) > limits::kSmallGrid)
      return false;
    std::optional<bool>& collective = collectives[evidence.timeline.work[i].signature];
    if (!collective) collective = is_collective(evidence.recording.text(kernel.name));
    return !*collective;
  };
  std::optional<Load> load;
  const auto spread_out = [&](Index i) -> std::optional<Nanos> {
    if (!is_small(i)) return std::nullopt;
    if (!load) load.emplace(evidence);
    // Small kernels that run side by side fill the GPU together.
    const double filled = load->mean(when(evidence.operation(i)));
    if (filled > limits::kSmallGrid) return std::nullopt;
    return static_cast<Nanos>(filled * static_cast<double>(evidence.operation(i).duration()));
  };
  auto waste = evidence.waste(Cause::small_grid, spread_out);
  if (!waste) return std::nullopt;

  const Operation& kernel = evidence.operation(waste->typical);
  Finding& finding = waste->finding;
  finding.headline = "Long kernels leave most of the GPU empty.";
  finding.evidence = fmt::format(
      "{} runs for {} with {} on {:.0f} multiprocessors. The saving assumes that its work can be spread over all.",
      evidence.kernel_name(waste->typical), time_text(kernel.duration()),
      format_count(static_cast<uint64_t>(evidence.recording.shapes[kernel.shape].blocks()), "block", "blocks"),
      *multiprocessors);
  finding.advice = evidence.advice(
      {{"pytorch",
        "Use a larger batch, or do many such operations in one call; in a kernel of your own, launch more blocks."},
       {"", fmt::format("Launch at least {:.0f} blocks, or run several of these kernels at once in different streams.",
                        2 * *multiprocessors)}});
  return finding;
}

}  // namespace gpuwhy::causes
