#include "analyze/causes/by_samples.hpp"

#include "analyze/causes/libraries.hpp"

namespace gpuwhy::causes {
namespace {

/// Less than this shows a step or two, or only the driver's lag.
constexpr Nanos kShortestJudged = kSecond;

/// Below this share of the idle time, the larger cause may be one that samples cannot see.
constexpr double kMostOfTheIdle = 0.5;

}  // namespace

void SampleDetectors::add(const SampledIdle& sampled) {
  if (detectors_.empty()) {
    for (const Scope scope : {Scope::phase, Scope::gpu})
      std::ranges::move(detectors_of(scope), std::back_inserter(detectors_));
  }
  for (const auto& [cause, detector] : detectors_) {
    if (!detector->add_sampled(sampled)) continue;
    bounds_[cause].least += sampled.bounds.at(cause).least;
    bounds_[cause].most += sampled.bounds.at(cause).most;
  }
  judged_ns_ += sampled.judged_ns;
  idle_ns_ += sampled.idle_ns;
  process_ = sampled.thread.first;
}

void SampleDetectors::conclude(const Accounts& accounts, std::vector<Finding>& findings) const {
  TraceSummary summary;
  summary.steady_ns = summary.replayed_ns = std::llround(judged_ns_);
  summary.steady_busy_ns = std::llround(judged_ns_ - idle_ns_);
  summary.main_process = process_;
  double explained = 0;
  for (const auto& [cause, bounds] : bounds_) {
    if (ratio(bounds.least, judged_ns_) < limits::kFinding) continue;
    summary.steady_idle_ns[cause] = std::llround(bounds.most);
    explained += bounds.most;
  }
  if (summary.steady_ns < kShortestJudged || explained < kMostOfTheIdle * idle_ns_) return;

  Accounts own = accounts;
  own.of_phase = &summary;
  for (const auto& [cause, detector] : detectors_) {
    std::optional<Finding> finding = summary.steady_idle_ns.contains(cause) ? detector->conclude(own) : std::nullopt;
    if (!finding) continue;
    finding->cause = cause;
    finding->saving_is_bound = true;
    finding->saving_ns = bounds_.at(cause).most;
    if (finding->remedy.find("framework") == nullptr)
      finding->remedy.text("framework", framework_in_stacks(accounts.recording));
    finding->evidence.push_back(with_way_to_trace(Statement("by-samples"), accounts.recording)
                                    .share("least", ratio(bounds_.at(cause).least, judged_ns_)));
    findings.push_back(std::move(*finding));
  }
}

}  // namespace gpuwhy::causes
