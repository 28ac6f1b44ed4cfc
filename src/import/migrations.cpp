#include "import/migrations.hpp"

#include <fmt/core.h>

#include "base/units.hpp"
#include "model/intervals.hpp"

namespace gpuwhy {
namespace {

/// Of the kernels' time: the share from which a fix is a finding.
constexpr double kNotableShare = 0.1;

}  // namespace

void Migrations::add(Interval time, Reading bytes) {
  times_.push_back(time);
  ++count_;
  bytes_ = *bytes_ + *bytes;  // One unknown size makes the sum unknown.
}

void Migrations::describe(Recording& recording) const {
  if (count_ == 0) return;
  std::vector<Interval> running;
  for (const Operation& operation : recording.operations) {
    if (operation.kind == OperationKind::kernel || operation.kind == OperationKind::graph)
      running.push_back(when(operation));
  }
  const IntervalSet kernels(std::move(running));
  const double share = static_cast<double>(kernels.intersect(IntervalSet(times_)).length()) /
                       static_cast<double>(std::max<Nanos>(kernels.length(), 1));
  std::string notice =
      fmt::format("Pages of managed memory migrated {}{}, which is not counted among the copies.",
                  format_count(count_, "time", "times"), bytes_ ? " (" + format_bytes(*bytes_) + ")" : "");
  if (share >= kNotableShare) {
    recording.add_fact("paging", "during kernels");
    notice += fmt::format(
        " They moved during {} of the kernels' time, which counts as busy; cudaMemPrefetchAsync moves them ahead.",
        format_share(share));
  }
  recording.add_notice(notice);
}

}  // namespace gpuwhy
