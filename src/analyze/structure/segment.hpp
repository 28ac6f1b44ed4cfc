#pragma once

#include <map>
#include <span>

#include "analyze/structure/host.hpp"
#include "analyze/structure/outline.hpp"
#include "analyze/structure/time_map.hpp"
#include "frameworks/kernel_names.hpp"
#include "model/by_device.hpp"
#include "model/launches.hpp"
#include "model/stretches.hpp"

namespace gpuwhy {

/// A part of a recording that is analysed at once. It accounts for the events that start in `own`, and has a margin of
/// others on both sides, which only give context.
struct Segment {
  /// A whole recording.
  explicit Segment(const Recording& source) : Segment(source, kAllTime, source.extent(), Outlines::of(source), {}) {}

  Segment(const Recording& source, Interval time, Interval whole, std::shared_ptr<const Outlines> of_whole,
          std::shared_ptr<const KernelKinds> kinds)
      : recording(source),
        own(time),
        extent(whole),
        outlines(std::move(of_whole)),
        calls(source),
        host(source, outlines->stacks),
        kernels(kinds ? std::move(kinds) : std::make_shared<KernelKinds>()),
        samples(source.samples),
        process_samples(source.process_samples) {
    auto counted = operations_of.end();
    for (const Operation& operation : source.operations) {
      if (counted == operations_of.end() || counted->first != operation.device)
        counted = operations_of.try_emplace(operation.device).first;
      ++counted->second;
      if (operation.kind == OperationKind::copy && own.contains(operation.start)) own_copies.push_back(&operation);
    }
  }

  bool is_last() const { return own.end == kForever; }
  bool is_whole() const { return own == kAllTime; }

  Nanos as_recorded(Nanos time) const { return to_recorded != nullptr ? (*to_recorded)(time) : time; }

  template <class Row>
  std::span<const Row> owned(const std::vector<Row>& rows) const {
    return rows_in(rows, own);
  }

  const Recording& recording;
  Interval own;
  Interval extent;  ///< Of the whole recording.
  std::shared_ptr<const Outlines> outlines;
  const TimeMap* to_recorded = nullptr;  ///< Where the cost of tracing has been taken out of its times.
  CallIndex calls;
  Host host;
  std::shared_ptr<const KernelKinds> kernels;
  ByDevice<Sample> samples;
  ByDevice<ProcessSample> process_samples;
  std::map<DeviceId, size_t> operations_of;  ///< How many, margins included.
  std::vector<const Operation*> own_copies;
};

}  // namespace gpuwhy
