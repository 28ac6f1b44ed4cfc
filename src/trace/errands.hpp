#pragma once

#include <atomic>
#include <mutex>
#include <optional>

#include "trace/python_api.hpp"

namespace gpuwhy::trace {

/// Has Python's main thread ask the frameworks what only their Python interface tells. An errand runs between two
/// instructions of the program's, calls only compiled functions, and leaves no exception behind.
class Errands {
 public:
  using Errand = void();

  /// On the tracer's thread. False where no Python runs, or it has begun to exit.
  bool run_soon(Errand* errand);

  /// On the tracer's thread: from then on, `run_last` is called as Python exits.
  void prepare();

  /// On a thread of Python's, when the recording is about to end.
  static void run_last();

  /// Null where no Python runs.
  const PythonApi* python();

 private:
  static void register_exit();

  std::mutex mutex_;
  std::optional<PythonApi> python_;
  bool is_prepared_ = false;
  bool is_exiting_ = false;
};

}  // namespace gpuwhy::trace
