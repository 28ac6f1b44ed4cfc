// What changed from one recording to another.
#pragma once

#include <array>

#include "analyze/diagnosis.hpp"

namespace gpuwhy {

struct Diagnosed {
  Recording recording;
  Diagnosis diagnosis;
};

/// A figure of the first recording, and of the second.
struct Change {
  Reading before;
  Reading after;

  double difference() const { return *after - *before; }
  Reading relative() const { return before.value_or(0) > 0 ? difference() / *before : Reading(); }
};

/// The operations of one name, or the copies of one kind.
struct WorkChange {
  std::string name;
  Change count{0, 0};
  Change time_ns{0, 0};
  Change bytes{0, 0};
};

enum class Basis : uint8_t {
  samples,  ///< One has no trace, so no time compares.
  whole,    ///< One has no steps, so figures are from the first operation to the last.
  step,     ///< Figures are means over the steps that were traced whole.
};

struct DeviceComparison {
  std::array<DeviceId, 2> devices{};
  Basis basis{};
  Change steps;
  Change time_ns;  ///< Busy time and idle time add up to it.
  Change median_ns;
  Reading noise_ns;  ///< How far apart the two means could lie by chance: two standard errors.
  Change busy_ns;
  Change operations;

  // Each with the largest change in time first.
  std::vector<std::pair<Cause, Change>> idle_ns;
  std::vector<WorkChange> kernels;
  std::vector<WorkChange> copies;

  Change utilization_pct;
  Change memory_used_max_bytes;
  Change power_w;
};

struct Comparison {
  std::vector<DeviceComparison> devices;
  Change peak_allocated_bytes;  ///< Of the process that held most.
  bool peak_is_lower_bound = false;
  std::vector<Cause> findings_gone;
  std::vector<Cause> findings_new;
  std::vector<Statement> remarks;  ///< What makes the comparison less than fair.

  /// The GPU whose time grew most, or shrank least. Null where no time compares.
  const DeviceComparison* worst() const;
};

Comparison compare(const Diagnosed& before, const Diagnosed& after);

}  // namespace gpuwhy
