// What changed from one recording to another.
#pragma once

#include <array>

#include "analyze/diagnosis.hpp"

namespace gpuwhy {

struct Diagnosed {
  Recording recording;
  Diagnosis diagnosis;
};

constexpr std::array<const char*, 2> kSideNames = {"A", "B"};

/// A figure of the first recording, and of the second.
struct Change {
  Reading before;
  Reading after;

  Reading& operator[](size_t side) { return side == 0 ? before : after; }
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

/// The calls of one operator in one module and pass. With no name, the operations whose operator is unknown.
struct OperatorChange : WorkChange {
  std::string module;
  Pass pass{};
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
  std::vector<OperatorChange> operators;  ///< Empty unless both sides have some.
  std::vector<WorkChange> modules;        ///< Their own work. The one with no name has that of no known module.

  std::array<bool, 2> has_operators{};

  Change utilization_pct;
  Change memory_used_max_bytes;
  Change power_w;
};

/// A phase of A and its like in B. Either may be missing.
struct PhaseChange {
  std::array<const Phase*, 2> phases{};
  Change count{0, 0};
  Change wall_ns{0, 0};
  Change median_ns;  ///< Of its steps.

  /// What it adds to the job, had B run as many steps as A. Unknown for start-up and exit, and for what B did not
  /// reach.
  Change compared_ns;

  const Phase& either() const { return *phases[phases[1] != nullptr ? 1 : 0]; }
};

struct JobComparison {
  std::vector<PhaseChange> phases;  ///< A's in their order, then those that only B has.
  std::optional<size_t> loop;       ///< The one whose steps the devices compare.
  Change steps;                     ///< Of that. Between windows, as many as would fit.
  bool scaled = false;              ///< They differ, so that B's times are not those that were recorded.
  Change time_ns;                   ///< The sum of `compared_ns`.
};

/// It points into both diagnoses.
struct Comparison {
  JobComparison job;
  std::vector<DeviceComparison> devices;
  Change peak_allocated_bytes;  ///< Of the process that held most.
  bool peak_is_lower_bound = false;
  Change framework_peak_bytes;  ///< Of the process whose live tensors peak highest, as are the parts.
  std::vector<std::pair<const char*, Change>> memory_parts;
  std::vector<Cause> findings_gone;
  std::vector<Cause> findings_new;
  std::vector<Statement> remarks;     ///< What makes the comparison less than fair.
  std::optional<Statement> obstacle;  ///< Why it cannot tell whether B is slower.

  /// The GPU whose time grew most, or shrank least. Null where no time compares.
  const DeviceComparison* worst() const;

  /// Whether the job as a whole grew, and by more than any GPU's time.
  bool job_decides() const;

  /// The job's time if that decides, and otherwise the worst GPU's.
  Change time_ns() const;
};

Comparison compare(const Diagnosed& before, const Diagnosed& after);

}  // namespace gpuwhy
