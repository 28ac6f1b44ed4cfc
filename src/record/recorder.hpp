#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/os.hpp"
#include "model/types.hpp"
#include "record/schedule.hpp"

namespace gpuwhy {

class Journal;
class Sources;

enum class TraceMode : uint8_t { off, automatic, full };

struct RecorderOptions {
  TraceMode trace = TraceMode::automatic;
  bool all_calls = false;  ///< Trace every API call, and not only those that the diagnosis needs.
  Nanos sample_period = 100 * kMillisecond;
  Nanos delay = 0;
  std::optional<Nanos> duration;
  std::optional<std::string> until_file;  ///< The recording ends once that exists.
  TraceBudget budget;
  std::optional<uint64_t> max_bytes;  ///< Of disk. The oldest data makes room for the newest.
  bool no_source = false;             ///< Keep the places of sampled lines, and not their text.
  bool keep_arguments = false;        ///< Mask only those values in command lines that look like secrets.
  bool attaches = false;              ///< The program already runs, so it did not begin with `tracer_environment`.
};

/// One recording: samples the GPUs and the program, takes what its tracers send, and is the file's only writer.
class Recorder {
 public:
  /// Starts no thread, so that the caller can still fork.
  Recorder(Fd file, const RecorderOptions& options);
  ~Recorder();

  /// "NAME=value" entries that make a program load the tracer. Empty where it will not be traced.
  const std::vector<std::string>& tracer_environment() const;

  /// For a tracer that attaches to a running process. Empty where there is no socket.
  std::string socket_path() const;

  /// Notes that a trace was asked for and there will be none, as a notice and a loss.
  void note_untraced(const std::string& reason);

  /// Begins to record `root` and its descendants.
  void start(pid_t root);

  /// Before `start`: has these processes, which already run, load the tracer. Where one cannot, the file says why.
  void visit(std::vector<pid_t> pids);

  /// Records until `fd` is readable, and returns true; or until the duration is up.
  bool record_until_readable(int fd);

  /// Collects what the tracers still hold and ends the file. `ending` says how the run ended, in words.
  /// Returns why the file is incomplete, or nothing.
  std::string finish(const std::string& ending, bool root_has_ended);

  Journal& journal();
  Sources& sources();

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

/// The tracer library that belongs to this executable. Throws `Error` where it is missing.
std::string tracer_path();

/// A file that is installed with gpuwhy, found from the executable: `relative` is below the installation's prefix.
std::string installed_path(const std::string& relative);

}  // namespace gpuwhy
