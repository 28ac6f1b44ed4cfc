#include "model/clocks.hpp"

#include <fmt/core.h>

#include <map>
#include <set>
#include <span>

#include "base/units.hpp"
#include "model/launches.hpp"

namespace gpuwhy {
namespace {

/// Clocks that agree this well are left alone, since the analysis allows for it.
constexpr Nanos kTolerance = 20 * kMicrosecond;

/// Work starts about this long after its launch begins, and a sync returns about this long after the work ends.
constexpr Nanos kLatency = 5 * kMicrosecond;

/// An operation that lies this much further from its launch than most do has a wrong time of its own.
constexpr Nanos kMostDrift = kSecond;

/// The offsets that can be added to some operations' times without contradicting a call.
struct OffsetBounds {
  Nanos least = -kForever;  ///< With less, one starts before its launch.
  Nanos most = kForever;    ///< With more, one ends after a call that waited for it.

  OffsetBounds operator&(OffsetBounds other) const {
    return {std::max(least, other.least), std::min(most, other.most)};
  }
  bool possible() const { return least <= most + kTolerance; }
  bool allows(Nanos offset) const { return least - kTolerance <= offset && offset <= most + kTolerance; }

  Nanos nearest_to(Nanos offset) const {
    if (allows(offset)) return offset;
    const Nanos margin = std::clamp<Nanos>((most - least) / 2, 0, kLatency);
    return std::max(std::min(offset, most - margin), least + margin);
  }
};

/// The calls that wait for all that their process has launched.
class FullSyncs {
 public:
  explicit FullSyncs(const Recording& recording) {
    std::map<ProcessId, std::set<StreamId>> streams;
    const Operation* before = nullptr;
    for (const Operation& operation : recording.operations) {
      if (before == nullptr || before->stream != operation.stream || before->process != operation.process)
        streams[operation.process].insert(operation.stream);
      before = &operation;
    }
    std::map<ProcessId, std::set<std::pair<DeviceId, uint32_t>>> contexts;
    for (const auto& [process, used] : streams) {
      for (const StreamId id : used)
        contexts[process].emplace(recording.streams[id].device, recording.streams[id].context);
    }
    for (const Call& call : recording.calls) {
      const bool full = (call.kind == CallKind::sync_device && contexts[call.process].size() == 1) ||
                        (call.kind == CallKind::sync_stream && streams[call.process].size() == 1);
      if (full && call.result == 0) syncs_.emplace_back(call.process, call.start, call.end);
    }
    std::ranges::sort(syncs_);
  }

  /// When the first of them after `launch` returned.
  Nanos end_after(const Call& launch) {
    const std::tuple wanted(launch.process, launch.end, -kForever);
    const bool still =
        (next_ == 0 || syncs_[next_ - 1] < wanted) && (next_ == syncs_.size() || wanted <= syncs_[next_]);
    if (!still) next_ = static_cast<size_t>(std::ranges::lower_bound(syncs_, wanted) - syncs_.begin());
    return next_ < syncs_.size() && std::get<0>(syncs_[next_]) == launch.process ? std::get<2>(syncs_[next_])
                                                                                 : kForever;
  }

 private:
  std::vector<std::tuple<ProcessId, Nanos, Nanos>> syncs_;
  size_t next_ = 0;  ///< The last answer, which is mostly the next one too.
};

struct Timed {
  Operation* operation = nullptr;
  OffsetBounds bounds;
};

/// Operations with no idle time between them, which can only move together.
struct Burst {
  std::span<Timed> operations;
  Interval time;
  OffsetBounds bounds;
};

void forget_outliers(std::vector<Timed>& operations) {
  std::vector<Nanos> leads;
  for (const Timed& timed : operations) {
    if (timed.bounds.least > -kForever) leads.push_back(timed.bounds.least);
  }
  if (leads.empty()) return;
  const auto middle = leads.begin() + static_cast<ptrdiff_t>(leads.size() / 2);
  std::ranges::nth_element(leads, middle);
  for (Timed& timed : operations) {
    if (timed.bounds.least > std::max<Nanos>(*middle, 0) + kMostDrift) timed.bounds = {};
  }
}

std::vector<Burst> bursts_of(std::vector<Timed>& operations) {
  std::vector<Burst> bursts;
  for (Timed& timed : operations) {
    if (bursts.empty() || timed.operation->start > bursts.back().time.end + kLatency)
      bursts.push_back({{&timed, 0}, when(*timed.operation), {}});
    Burst& burst = bursts.back();
    burst.operations = {burst.operations.data(), burst.operations.size() + 1};
    burst.time.end = std::max(burst.time.end, timed.operation->end);
    burst.bounds = burst.bounds & timed.bounds;
  }
  // That work follows its launch is certain. A stream's sync may have been for a stream with no work.
  for (Burst& burst : bursts) {
    if (!burst.bounds.possible()) burst.bounds.most = kForever;
  }
  return bursts;
}

/// Aligns one GPU, and returns the largest offset.
Nanos align(std::vector<Timed>& operations) {
  if (std::ranges::all_of(operations, [](const Timed& timed) { return timed.bounds.allows(0); })) return 0;
  std::ranges::stable_sort(operations, {}, [](const Timed& timed) { return timed.operation->start; });
  forget_outliers(operations);
  const std::vector<Burst> bursts = bursts_of(operations);
  Nanos offset = 0;
  Nanos largest = 0;
  for (size_t first = 0, last = 0; first < bursts.size(); first = last) {
    OffsetBounds bounds;
    for (; last < bursts.size() && (bounds & bursts[last].bounds).possible(); ++last)
      bounds = bounds & bursts[last].bounds;
    // No burst moves into the one before it.
    const Nanos earliest = first > 0 ? offset - (bursts[first].time.start - bursts[first - 1].time.end) : -kForever;
    offset = std::max(bounds.nearest_to(offset), earliest);
    if (std::abs(offset) > std::abs(largest)) largest = offset;
    for (size_t i = first; i < last; ++i) {
      for (const Timed& timed : bursts[i].operations) {
        timed.operation->start += offset;
        timed.operation->end += offset;
      }
    }
  }
  return largest;
}

}  // namespace

void align_clocks(Recording& recording) {
  if (recording.fact(FactKey::merged)) return;  // Its correlation ids may join work to another process's launch.
  const CallIndex calls(recording);
  FullSyncs syncs(recording);
  const auto bounds_of = [&](const Operation& operation) -> OffsetBounds {
    const Index found = calls.launch_of(operation);
    if (found == kNoIndex) return {};
    const Call& launch = recording.calls[found];
    // A copy to pageable memory has ended when its call returns.
    const bool waits = operation.direction == Direction::to_host && operation.destination == MemoryKind::pageable &&
                       (launch.kind == CallKind::copy || launch.kind == CallKind::copy_async);
    const Nanos awaited = waits ? launch.end : syncs.end_after(launch);
    return {launch.start - operation.start, awaited < kForever ? awaited - operation.end : kForever};
  };
  if (std::ranges::all_of(recording.operations,
                          [&](const Operation& operation) { return bounds_of(operation).allows(0); }))
    return;
  std::map<DeviceId, std::vector<Timed>> devices;
  for (Operation& operation : recording.operations)
    devices[operation.device].push_back({&operation, bounds_of(operation)});
  Nanos largest = 0;
  for (auto& [device, operations] : devices) {
    if (const Nanos offset = align(operations); std::abs(offset) > std::abs(largest)) largest = offset;
  }
  if (largest == 0) return;
  std::ranges::stable_sort(recording.operations, {}, &Operation::start);
  if (recording.fact(FactKey::clocks)) return;
  recording.add_fact(FactKey::clocks, "aligned");
  recording.add_notice(fmt::format(
      "The GPU's clock disagrees with the host's: work was stamped {}. Its times were moved by up to {} to fit.",
      largest > 0 ? "before its launch" : "after the calls that waited for it",
      format_time(static_cast<double>(std::abs(largest)))));
}

}  // namespace gpuwhy
