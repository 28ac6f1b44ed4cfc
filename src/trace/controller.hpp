#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>

#include "trace/cupti.hpp"
#include "trace/other_client.hpp"
#include "trace/standstill.hpp"
#include "trace/states.hpp"
#include "trace/translator.hpp"

namespace gpuwhy::trace {

/// When the tracer comes into the program.
enum class Entrance : uint8_t {
  with_cuda,
  invited,   ///< After CUDA has started, by a call of the program's.
  unbidden,  ///< After CUDA has started, on a thread that `gpuwhy capture` has made.
};

struct TraceOptions {
  bool all_calls = false;
  Entrance entrance{};
  int oldest_gpu = 0;  ///< As in `wire::Configure`.

  bool is_late() const { return entrance != Entrance::with_cuda; }
};

/// Carries out the steps of the state machine in `states.hpp`, and is the only part that switches CUPTI.
///
/// It outlives each recording, since CUPTI may have to stay, and another client's set-up must be kept.
class Controller {
 public:
  /// Before an invited recording: looks out for a stream capture that began before there were hooks.
  void arrive(bool caller_captures);

  /// Begins a recording, and opens its first window if that is `wanted`.
  void begin(const TraceOptions& options, bool wanted);
  void want(bool wanted);

  /// Reads what CUPTI has delivered, and takes the steps that are due.
  void advance();

  /// Posts what is left. `exiting` leaves CUPTI's switches alone from then on.
  void end(bool exiting);

  /// Cuts short what `advance` waits for, so that `end` can follow.
  void hurry() { standstill_.cut_short(); }

  /// Returns once CUPTI is neither coming nor going. It does neither from then on.
  void note_exit();

  /// After `end`: tries once more to leave. False once there is nothing more to try.
  bool keep_leaving();

  // For the hooks, on the program's threads.
  int serve_client(const OtherClient::Function& function, const Arguments& arguments);
  void before_launch(bool of_graph) {
    if (take_back_due_.load(std::memory_order_relaxed)) try_to_take_back(of_graph);
  }
  void note_graph_launch();
  void note_managed_allocation();

 private:
  /// Holds the mutex, having cut short whatever its last holder waited for.
  std::unique_lock<std::timed_mutex> lock_at_once();

  std::string prepare();
  void hook_driver();
  void refuse(const std::string& problem);
  void take_steps();
  bool perform(Step step);
  void enter(Step step);
  Situation situation() const;
  const char* lasting_obstacle() const;
  const char* obstacle_to_leaving() const;

  bool attach_at_standstill();
  void attach(bool queue_is_empty);
  void open_window(bool queue_is_empty);
  void close_window();
  void finish_closing();
  bool leave();
  void guard_callbacks() const;
  void note_stay();
  void switch_migrations(bool on);

  void hand_over();
  void yield_to_unseen_client();
  void announce_interruption();
  void try_to_take_back(bool urgent);
  bool take_back();
  void follow_client();

  void flush_periodically();
  void read_buffers();

  std::timed_mutex mutex_;
  State state_;
  Cupti cupti_;
  Standstill standstill_;
  bool hooked_ = false;
  int64_t hooked_at_ = 0;
  bool invited_in_capture_ = false;
  bool ever_attached_ = false;
  /// Its callbacks were disabled with no standstill. After a call that was under way then, finalizing is unsafe.
  bool released_ = false;
  std::atomic<bool> exited_{false};

  OtherClient client_;
  int client_calls_ = 0;  ///< In progress.
  std::atomic<int64_t> client_read_at_{0};
  std::atomic<bool> take_back_due_{false};

  std::atomic<Graphs> graphs_{Graphs::untouched};
  std::atomic<bool> kernel_records_on_{false};

  std::atomic<bool> cupti_saw_managed_{false};  ///< Since the tracer last attached it.
  bool migrations_on_ = false;

  struct Recording {
    TraceOptions options;
    std::optional<Translator> translator;
    bool wanted = false;
    bool ending = false;
    bool refused = false;
    bool stayed = false;
    bool tried_migrations = false;
    uint64_t windows = 0;
    uint64_t departures = 0;
  };
  std::optional<Recording> recording_;

  int64_t closed_at_ = 0;
  uint64_t closing_loans_ = 0;  ///< The closing window's records are in this many first buffers.
  int64_t flush_period_ = 0;
  int64_t next_flush_ = 0;
};

}  // namespace gpuwhy::trace
