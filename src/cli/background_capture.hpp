#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "base/os.hpp"

namespace gpuwhy::cli {

/// `gpuwhy capture` in a process of its own, so that the screen of `watch` goes on meanwhile. It ends with this object.
class BackgroundCapture {
 public:
  /// Its report is laid out for that width.
  BackgroundCapture(pid_t job, size_t columns);
  BackgroundCapture(const BackgroundCapture&) = delete;
  BackgroundCapture& operator=(const BackgroundCapture&) = delete;
  ~BackgroundCapture();

  pid_t job() const { return job_; }

  /// What it has printed, once it has ended.
  std::optional<std::string> text();

 private:
  pid_t job_;
  pid_t child_ = 0;  ///< 0 once it has ended.
  Fd output_;
};

}  // namespace gpuwhy::cli
