#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <string>

#include "trace/controller.hpp"
#include "trace/link.hpp"
#include "trace/native_sampler.hpp"

namespace gpuwhy::trace {

/// One connection to a recorder, with the thread that serves it.
class Session {
 public:
  /// Connects, begins to trace and starts the thread.
  bool start(const char* socket_path, Entrance entrance);

  /// Tells a recorder why it gets no trace.
  static void decline(const char* socket_path, std::string_view reason);

  /// Sends what is left and waits for that, though never for long. `exiting` leaves CUPTI's switches alone.
  void finish(bool exiting);

  bool finished();

  /// In the child of a fork: lets go of the socket, and touches nothing else.
  void abandon() { link_.close(); }

 private:
  enum class Request : uint8_t { none, detach, exit };

  void serve() noexcept;
  void serve_until_asked_to_stop();
  void wind_down();
  void await_xla_modules();
  void sample_calling_threads();

  /// Moves what has gathered to the link, unless that is congested and this is not the `last` time.
  void forward(bool last = false);

  Entrance entrance_{};
  Link link_;
  std::string batch_;
  NativeSampler native_;
  std::string why_no_stacks_;

  std::atomic<Request> request_{Request::none};
  std::mutex mutex_;
  std::condition_variable done_changed_;
  bool done_ = false;
};

}  // namespace gpuwhy::trace
