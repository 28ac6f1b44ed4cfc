// The facts and losses that gpuwhy itself acts on. A file holds them by name, and may hold others: a process's
// environment, or those of a later release. docs/file-format.md says what each means.
#pragma once

#include <cstdint>
#include <string_view>

namespace gpuwhy {

#define GPUWHY_FACTS(ROW)                         \
  ROW(source, "source")                           \
  ROW(began, "began")                             \
  ROW(times, "times")                             \
  ROW(lacks, "lacks")                             \
  ROW(merged, "merged")                           \
  ROW(clocks, "clocks")                           \
  ROW(trace, "trace")                             \
  ROW(delay, "delay")                             \
  ROW(watch, "watch")                             \
  ROW(kept_from, "kept_from")                     \
  ROW(ending, "ending")                           \
  ROW(driver_xids, "driver.xids")                 \
  ROW(driver_version, "driver.version")           \
  ROW(kernel, "kernel")                           \
  ROW(cupti_path, "cupti.path")                   \
  ROW(cupti_version, "cupti.version")             \
  ROW(cupti_between, "cupti.between_windows")     \
  ROW(python, "python")                           \
  ROW(framework, "framework")                     \
  ROW(double_precision, "double_precision")       \
  ROW(started_by, "started_by")                   \
  ROW(attached, "attached")                       \
  ROW(launched, "launched")                       \
  ROW(framework_peak_name, "framework_peak.name") \
  ROW(framework_peak_when, "framework_peak.when") \
  ROW(framework_peak_bytes, "framework_peak.bytes")

#define GPUWHY_LOSSES(ROW)                            \
  ROW(cut_file, "cut_file")                           \
  ROW(damaged_chunks, "damaged_chunks")               \
  ROW(discarded_allocations, "discarded_allocations") \
  ROW(dropped_records, "dropped_records")             \
  ROW(last_seconds, "last_seconds")                   \
  ROW(trace_lost_ns, "trace_lost_ns")                 \
  ROW(unreadable_events, "unreadable_events")         \
  ROW(unreadable_lines, "unreadable_lines")           \
  ROW(untimed_operations, "untimed_operations")       \
  ROW(untraced_processes, "untraced_processes")

#define GPUWHY_ENUMERATOR(id, ...) id,
#define GPUWHY_NAME(id, name, ...) name,

enum class FactKey : uint8_t { GPUWHY_FACTS(GPUWHY_ENUMERATOR) };
enum class LossKind : uint8_t { GPUWHY_LOSSES(GPUWHY_ENUMERATOR) };

constexpr std::string_view name_of(FactKey key) {
  constexpr std::string_view kNames[] = {GPUWHY_FACTS(GPUWHY_NAME)};
  return kNames[static_cast<size_t>(key)];
}

constexpr std::string_view name_of(LossKind kind) {
  constexpr std::string_view kNames[] = {GPUWHY_LOSSES(GPUWHY_NAME)};
  return kNames[static_cast<size_t>(kind)];
}

enum class Ending : uint8_t {
  unknown,  ///< The recording is still growing, was cut short, or is another tool's.
  succeeded,
  failed,   ///< With another status, by a signal or by an exception.
  went_on,  ///< The recording ended first, as was planned.
  other,
};

/// The value of the fact `began`.
constexpr std::string_view kAfterStartUp = "after start-up";

/// Format version 1 stores the ending in words. These are the two that have no variable part.
constexpr std::string_view kSucceeded = "exited with status 0";
constexpr std::string_view kWentOn = "went on after the recording";

constexpr Ending parse_ending(std::string_view stored) {
  if (stored == kSucceeded) return Ending::succeeded;
  if (stored == kWentOn) return Ending::went_on;
  const bool failed = stored.starts_with("exited") || stored.starts_with("was") || stored.starts_with("raised");
  return failed ? Ending::failed : Ending::other;
}

}  // namespace gpuwhy
