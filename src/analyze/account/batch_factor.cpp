// The first steps' allocations are replayed through a model of the allocator, with those that scale with the batch made
// larger. That finds the moment of the step that would then be highest, and what the cache would lose to its pieces.
// Whether a batch fits does not fall evenly with its size, so the answer is the top of a range that all fits.
#include "analyze/account/batch_factor.hpp"

#include "analyze/statistics.hpp"
#include "base/text.hpp"
#include "frameworks/framework.hpp"
#include "memory/caching_allocator.hpp"

namespace gpuwhy {
namespace {

constexpr double kNextCandidate = 0.985;
constexpr int kFittingInARow = 3;

/// A larger batch also runs other kernels, with their own code and workspaces.
constexpr double kUsable = 0.98;
constexpr double kUsableOfLimit = 0.99;  ///< Code does not count against a limit.

/// Where the real cache is larger than the model's by more, streams or graphs have pools that it does not know.
constexpr double kWorstModel = 1.25;

/// Nothing is left to say of a step whose batch takes so little of it.
constexpr double kLeastScaled = 0.01;

class StepReplay {
 public:
  StepReplay(const Recording& recording, ProcessId process, DeviceId device) {
    std::unordered_map<uint32_t, size_t> made;
    for (const TensorEvent& event : recording.tensor_events) {
      if (event.process != process || event.device != device) continue;
      if (event.bytes > 0) {
        made[event.block] = steps_.size();
        steps_.push_back(
            {steps_.size(), static_cast<double>(std::min(event.bytes, kLargestBlock)), event.scales, event.workspace});
      } else if (const auto block = made.extract(event.block)) {
        Step release = steps_[block.mapped()];
        release.bytes = -release.bytes;
        steps_.push_back(release);
      }
    }
  }

  /// Calls `visit(fixed, scaled)` with the live bytes after each event.
  template <class Visit>
  void walk(bool with_workspaces, const Visit& visit) const {
    double fixed = 0;
    double scaled = 0;
    for (const Step& step : steps_) {
      if (step.workspace && !with_workspaces) continue;
      (step.scales ? scaled : fixed) += step.bytes;
      visit(fixed, scaled);
    }
  }

  /// The bytes that are reserved at the end; unknown where it runs out.
  Reading run(double factor, double limit) const {
    CachingAllocator allocator(static_cast<uint64_t>(limit));
    std::vector<std::optional<uint64_t>> addresses(steps_.size());
    for (const Step& step : steps_) {
      if (step.bytes < 0) {
        if (const auto address = addresses[step.made]) allocator.release(*address);
        continue;
      }
      const auto address = allocator.allocate(static_cast<uint64_t>(step.bytes * (step.scales ? factor : 1)));
      if (!address && !step.workspace) return {};
      addresses[step.made] = address;
    }
    return static_cast<double>(allocator.reserved());
  }

  static constexpr uint64_t kLargestBlock = uint64_t{1} << 44U;

 private:
  struct Step {
    size_t made;
    double bytes;  ///< Negative for a release.
    bool scales;
    bool workspace;
  };
  std::vector<Step> steps_;
};

/// Such an allocator maps pages as it needs them, and so loses next to nothing between its blocks.
bool expands_segments(const Recording& recording, ProcessId process) {
  return std::ranges::any_of(frameworks(), [&](const Framework& framework) {
    return std::ranges::any_of(split(framework.allocator_settings, " "), [&](std::string_view variable) {
      return has_part(recording.fact("env." + std::string(variable), process).value_or(""),
                      framework.expanding_setting);
    });
  });
}

}  // namespace

Reading batch_factor(const Recording& recording, ProcessId process, const LiveMemory& live, Reading reserved) {
  if (!(*live.capacity_bytes > 0 && *live.capacity_bytes < StepReplay::kLargestBlock)) return {};
  const StepReplay replay(recording, process, live.device);
  double peak = 0;
  double most_scaled = 0;
  replay.walk(true, [&](double fixed, double scaled) {
    peak = std::max(peak, fixed + scaled);
    most_scaled = std::max(most_scaled, scaled);
  });
  // What a later step needed beyond these is taken to scale.
  const double beyond = std::max(live.peak_bytes - peak, 0.0);
  if (most_scaled <= kLeastScaled * live.peak_bytes || beyond > most_scaled) return {};
  const double now = 1 + (beyond / most_scaled);

  const bool expands = expands_segments(recording, process);
  const double error = expands ? 1 : std::max(*reserved / *replay.run(1, *live.capacity_bytes), 1.0);
  if (!(error <= kWorstModel)) return {};
  const double usable = *live.capacity_bytes * (live.is_limited ? kUsableOfLimit : kUsable) / error;
  double factor = std::numeric_limits<double>::infinity();
  replay.walk(false, [&](double fixed, double scaled) {
    if (scaled >= 1) factor = std::min(factor, (usable - fixed) / scaled);
  });
  if (expands) return std::max(factor * kUsable / now, 1.0);
  for (int fitting = 0; factor > now;) {
    fitting = replay.run(factor, usable) ? fitting + 1 : 0;
    if (fitting == kFittingInARow) return factor / std::pow(kNextCandidate, kFittingInARow - 1) / now;
    factor *= kNextCandidate;
  }
  return 1;
}

}  // namespace gpuwhy
