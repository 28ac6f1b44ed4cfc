#pragma once

#include "analyze/diagnosis.hpp"
#include "analyze/structure/segment.hpp"

namespace gpuwhy {

/// What a recording has at all, which decides what the absence of something means.
struct Census {
  void add(const Segment& segment);

  /// Whether no operation on a GPU means that it had none.
  bool would_be_traced(const Recording& recording) const;

  /// Adds the losses, and what there is to say of what the recording lacks.
  void report(const Recording& recording, Diagnosis& diagnosis) const;

  Interval extent;
  std::optional<Nanos> origin;
  bool has_operations = false;
  bool has_samples = false;
  bool has_host_samples = false;
  bool has_stacks = false;
  bool has_usage = false;
  bool has_migrations = false;
  std::optional<Call> first_launch;
  uint64_t largest_managed_bytes = 0;
  LineTally computing;  ///< Until there is an operation: the samples of running threads, imports aside.
};

}  // namespace gpuwhy
