#include "analyze/job/cost.hpp"

#include <set>

namespace gpuwhy::job {
namespace {

// One unknown part makes a sum unknown.
void add(Cost& sum, const Cost& part) { sum = {*sum.gpu_ns + *part.gpu_ns, *sum.energy_j + *part.energy_j}; }

Cost cost_of(const Gpu& gpu, double time) { return {time, time / kSecond * *gpu.power_w}; }

}  // namespace

Bill::Bill(const Job& job) : job_(job) {
  for (const Summary& file : job.files) {
    for (const Gpu& gpu : file.gpus) gpus_.try_emplace(gpu.key, &gpu);
  }
}

Cost Bill::used() const {
  if (gpus_.empty()) return {};
  Cost sum{0, 0};
  for (const auto& [key, gpu] : gpus_) add(sum, cost_of(*gpu, static_cast<double>(gpu->held_ns)));
  return sum;
}

Cost Bill::lost_to(const Finding& finding) const {
  if (gpus_.empty()) return {};
  const std::set<std::string> concerned(finding.gpus.begin(), finding.gpus.end());
  Cost sum{0, 0};
  for (const auto& [key, gpu] : gpus_) {
    if (!concerned.empty() && !concerned.contains(key)) continue;
    const auto steady = static_cast<double>(gpu->steady_ns);
    double time = finding.saving.value_or(NAN) * steady;
    if (finding.cause == Cause::stalled && job_.stall) time = static_cast<double>(job_.stall->duration_ns);
    if (finding.cause == Cause::gpu_unused) time = static_cast<double>(gpu->held_ns);
    if (finding.cause == Cause::underused) time = (1 - *gpu->busy) * steady;
    add(sum, cost_of(*gpu, time));
  }
  return sum;
}

Cost Bill::lost() const {
  if (gpus_.empty()) return {};
  std::map<Cause, Cost> by_cause;
  for (const Finding& finding : job_.findings)
    add(by_cause.try_emplace(finding.cause, Cost{0, 0}).first->second, lost_to(finding));
  Cost worst{0, used().energy_j ? Reading(0) : Reading()};
  for (const auto& [cause, cost] : by_cause) {
    if (cause != Cause::stalled && cost.gpu_ns.value_or(0) > *worst.gpu_ns) worst = cost;
  }
  if (const auto stall = by_cause.find(Cause::stalled); stall != by_cause.end()) add(worst, stall->second);
  return worst;
}

}  // namespace gpuwhy::job
