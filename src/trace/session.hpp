#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <optional>

#include "trace/buffers.hpp"
#include "trace/clock.hpp"
#include "trace/cupti.hpp"
#include "trace/link.hpp"
#include "trace/native_sampler.hpp"
#include "trace/translator.hpp"

namespace gpuwhy::trace {

/// One connection to a recorder, with the thread that serves it.
class Session {
 public:
  /// Connects, switches CUPTI on and starts the thread. `late` says that CUDA has already started.
  bool start(const char* socket_path, bool late);

  /// Sends what is left and waits for that, though never for long. `exiting` leaves CUPTI's switches alone.
  void finish(bool exiting);

  bool finished();

  /// In the child of a fork: lets go of the socket, and touches nothing else.
  void abandon() { link_.close(); }

 private:
  enum class Request : uint8_t { none, detach, exit };

  /// The client that has taken CUPTI. Only a subscription shows how long it stays, so a quiet one is waited for for
  /// ever.
  enum class Rival : uint8_t { none, unknown, subscribed, quiet };

  void take_cupti(const TraceOptions& options);
  void announce_cupti();
  void refuse_trace(const std::string& problem);
  void serve() noexcept;
  void serve_until_asked_to_stop();
  void wind_down();
  void obey();
  void open_window(bool queue_is_empty);
  void close_window();
  void finish_closing();
  void flush_periodically();
  void look_for_stall();
  void flush_all(int64_t patience);
  /// False also while that is in doubt; `cupti_on_` is then still true.
  bool still_own_cupti();
  void give_way(Rival by);
  bool may_ask();
  void try_to_reclaim_cupti();

  /// Posts all that has gathered. True where CUPTI gave an operation without its times.
  bool forward();
  void post_status(wire::State state, bool queue_was_empty = false);

  Link link_;
  Cupti cupti_;
  ClockMap clock_;
  Translator translator_{cupti_, clock_, link_};
  NativeSampler native_;
  std::string why_no_stacks_;

  bool cupti_on_ = false;
  Rival rival_ = Rival::none;
  bool wanted_ = false;  ///< The recorder's last word on tracing.
  bool tracing_ = false;
  bool refused_ = false;

  /// A window that has closed, and whose records are in the first `loans` buffers.
  struct Closing {
    int64_t time;
    uint64_t loans;
  };
  std::optional<Closing> closing_;

  int64_t flush_period_ = 50 * kMillisecond;
  int64_t next_flush_ = 0;
  int64_t next_question_ = 0;
  uint64_t echoes_ = 0;

  int64_t stall_patience_ = 0;
  int64_t stall_check_ = 0;
  int64_t unchanged_since_ = 0;
  uint64_t operations_seen_ = 0;       ///< At the last check,
  std::optional<Buffers::Held> held_;  ///< and what CUPTI held then.

  std::atomic<Request> request_{Request::none};
  std::mutex mutex_;
  std::condition_variable done_changed_;
  bool done_ = false;
};

}  // namespace gpuwhy::trace
