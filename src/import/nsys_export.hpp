#pragma once

#include <set>
#include <unordered_map>

#include "import/sqlite.hpp"
#include "import/traces.hpp"
#include "model/interner.hpp"

namespace gpuwhy::nsys {

// A globalTid is 16 bits of machine, 24 of process and 24 of thread; a globalPid has no thread.
inline int32_t pid_of(int64_t global) { return static_cast<int32_t>(global >> 24 & 0xFFFFFF); }
inline ThreadId thread_of(int64_t global) { return static_cast<ThreadId>(global & 0xFFFFFF); }

/// An export, and the recording that it becomes.
class Export {
 public:
  explicit Export(sqlite::Database& source) : database(source), interner(recording), device(recording) {
    for (auto rows = database.select("StringIds", {"id", "value"}); rows.next();)
      strings_.emplace(rows.integer(0), rows.text(1));
  }

  /// The string that a column refers to. The table also holds the program's output, so none is kept unless it is used.
  std::string_view string(const sqlite::Rows& rows, int column) const {
    const auto found = rows.is_null(column) ? strings_.end() : strings_.find(rows.integer(column));
    return found != strings_.end() ? std::string_view(found->second) : std::string_view();
  }

  /// Adds the process when it is first asked for.
  ProcessId process(int64_t global) {
    const auto [entry, added] = processes_.try_emplace(global >> 24);
    if (added) entry->second = recording.processes.add({.pid = pid_of(global)});
    return entry->second;
  }
  bool has_process(int64_t global) const { return processes_.contains(global >> 24); }

  /// The first two columns. Nothing, and a loss, where they make no sense.
  std::optional<Interval> time(const sqlite::Rows& rows) {
    const Interval time{rows.integer(0), rows.integer(1)};
    unsound += is_sound(time) ? 0 : 1;
    return is_sound(time) ? std::optional(time) : std::nullopt;
  }

  sqlite::Database& database;
  Recording recording;
  Interner interner;
  NumberedDevices device;
  std::set<int64_t> calling_threads;
  uint64_t unsound = 0;

 private:
  std::unordered_map<int64_t, std::string> strings_;
  std::map<int64_t, ProcessId> processes_;
};

/// Adds the NVTX ranges, and samples of the threads that call CUDA. Returns whether the export has CPU samples.
bool read_host(Export& from);

}  // namespace gpuwhy::nsys
