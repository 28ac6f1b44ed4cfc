#include "trace/controller.hpp"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "trace/allocations.hpp"
#include "trace/arrival.hpp"
#include "trace/buffers.hpp"
#include "trace/callback_gate.hpp"
#include "trace/calls.hpp"
#include "trace/client_hooks.hpp"
#include "trace/driver.hpp"
#include "trace/driver_hooks.hpp"
#include "trace/exit.hpp"
#include "trace/graph_lock.hpp"
#include "trace/graph_timer.hpp"
#include "trace/operators/operators.hpp"
#include "trace/outbox.hpp"
#include "trace/proton.hpp"
#include "trace/queues.hpp"
#include "trace/system.hpp"

namespace gpuwhy::trace {
namespace {

/// The first flushes come sooner, so that a short program that is killed leaves something.
constexpr int64_t kFirstFlushPeriod = 50 * kMillisecond;
constexpr int64_t kLongestFlushPeriod = 500 * kMillisecond;

/// After this long, the complete part of a buffer that a long or hung kernel holds back is read in place.
constexpr int64_t kLongestWithheld = 2000 * kMillisecond;

/// How long the start of `gpuwhy.record()` or of another profiler waits for queued work, as CUPTI's own start would.
constexpr int64_t kStartPatience = 5000 * kMillisecond;

/// How long the end of a recording waits for queued work, before it gives up on those records.
constexpr int64_t kDrainPatience = 1500 * kMillisecond;

/// How long threads get to come out of a call that the gate does not see. A cgroup can hold them up for 100 ms.
constexpr int64_t kUnseenCallPatience = 120 * kMillisecond;

/// A profiler that has read no record for this long has done reading.
constexpr int64_t kReadingPause = 20 * kMillisecond;

/// Where the program holds managed memory, shows CUPTI an allocation of some. Freeing waits for the GPU, so this needs
/// a standstill.
bool show_managed_memory() {
  CUcontext context = the<Allocations>().context_with_managed_memory();
  if (context == nullptr || !ask(&Driver::push_context, context)) return false;
  CUdeviceptr block = 0;
  const bool allocated = ask(&Driver::allocate_managed, &block, size_t{1}, CU_MEM_ATTACH_HOST);
  if (allocated) ask(&Driver::free, block);
  ask(&Driver::pop_context, &context);
  return allocated;
}

}  // namespace

std::unique_lock<std::timed_mutex> Controller::lock_at_once() {
  const Standstill::Interruption interruption(standstill_);
  return std::unique_lock(mutex_);
}

std::string Controller::prepare() {
  if (cupti_.is_open()) return {};
  Cupti opened;
  if (std::string problem = opened.open(recording_->options.oldest_gpu); !problem.empty()) return problem;
  if (!share_cupti_with_proton(opened.path()))
    return "The program has loaded Triton's Proton, which needs CUPTI to itself.";
  cupti_ = std::move(opened);
  install_client_hooks(cupti_, recording_->options.is_late());
  hook_driver();
  return {};
}

void Controller::hook_driver() {
  if (hooked_at_ != 0) return;
  install_driver_hooks();
  hooked_ = has_driver_hooks();
  hooked_at_ = now();
}

void Controller::arrive(bool caller_captures) {
  const OwnCalls own;
  const auto lock = lock_at_once();
  if (hooked_at_ == 0) the<Arrival>().begin(caller_captures);
  hook_driver();
  if (hooked_) the<Arrival>().sit_out();
  invited_in_capture_ = caller_captures || (hooked_ && the<Queues>().is_capturing());
}

void Controller::begin(const TraceOptions& options, bool wanted) {
  const OwnCalls own;
  const auto lock = lock_at_once();
  recording_.emplace(Recording{.options = options, .wanted = wanted});
  if (options.entrance == Entrance::unbidden) the<Arrival>().begin(false);
  const bool is_first = !cupti_.is_open();
  if (const std::string problem = prepare(); !problem.empty()) return refuse(problem);
  // A job that did not ask to be traced is not to be slowed for the rest of its life.
  if (const char* obstacle = lasting_obstacle(); obstacle != nullptr && options.entrance == Entrance::unbidden)
    return refuse(std::string("CUPTI could not leave the job again, since ") + obstacle + ".");
  if (std::exchange(invited_in_capture_, false) && state_.owner != Owner::tracer) {
    const std::string began = "The recording began inside the capture of a CUDA graph";
    if (!hooked_ || !Queues::is_supported()) return refuse(began + ", whose end gpuwhy cannot see with this driver.");
    outbox().post_notice(began + ". Tracing had to wait for its end.");
  }
  outbox().post_fact("cupti.path", cupti_.path());
  outbox().post_fact("cupti.version", std::to_string(cupti_.version()));
  recording_->translator.emplace(cupti_, !hooked_);
  the<Buffers>().set_read(true);
  flush_period_ = kFirstFlushPeriod;
  next_flush_ = now() + flush_period_;

  // Its first window comes later, and a profiler that is in mid-session must not meanwhile be taken for a new one.
  if (options.entrance == Entrance::unbidden && is_first) {
    guard_callbacks();
    if (the<CallbackGate>().is_installed()) return yield_to_unseen_client();
  }
  if (state_.owner == Owner::other) {
    follow_client();
    if (!take_back_due_ || !standstill_.reach(kStartPatience, [&] { return take_back(); }))
      return announce_interruption();
  }
  if (state_.owner == Owner::tracer) {
    cupti_.describe_contexts();
    outbox().post_status(wire::State::ready);
  } else if (!options.is_late()) {
    cupti_.has_earlier_client() ? yield_to_unseen_client() : attach(true);
  } else if (options.entrance == Entrance::invited && hooked_ && Queues::is_supported() && wanted) {
    standstill_.reach(kStartPatience, [&] { return attach_at_standstill(); });
  }
  // Inside cuInit, nothing can be asked of the driver.
  if (options.entrance == Entrance::invited && wanted) take_steps();
}

void Controller::refuse(const std::string& problem) {
  recording_->refused = true;
  outbox().post_notice("No trace, only samples. " + problem);
  outbox().post(wire::Loss{1}, "untraced_processes");
}

void Controller::want(bool wanted) {
  const std::scoped_lock lock(mutex_);
  if (recording_) recording_->wanted = wanted;
}

void Controller::advance() {
  const OwnCalls own;
  const std::scoped_lock lock(mutex_);
  if (!recording_ || recording_->refused) return;
  if (hooked_ && !has_driver_hooks()) outbox().note_missed_allocation();
  if (now() >= next_flush_) flush_periodically();
  read_buffers();
  the<GraphTimer>().collect();
  take_steps();
}

void Controller::end(bool exiting) {
  const OwnCalls own;
  const auto lock = lock_at_once();
  if (exiting) exited_ = true;
  if (!recording_) return;
  recording_->wanted = false;
  recording_->ending = true;
  take_back_due_ = false;
  the<GraphTimer>().stop();
  for (const int64_t deadline = now() + kDrainPatience; !exited_ && now() < deadline; usleep(1000)) {
    take_steps();
    if (state_.owner != Owner::tracer || (state_.window == Window::closed && !situation().may_leave)) break;
    if (cupti_.can_switch_while_running()) cupti_.flush(false);
  }
  if (state_.owner == Owner::tracer) {
    cupti_.flush(true);
    read_buffers();
    if (state_.window == Window::open) close_window();
    if (state_.window == Window::closing) finish_closing();
  }
  if (recording_->options.entrance == Entrance::unbidden && hooked_ && !the<Arrival>().has_seen_launch())
    outbox().post_fact("launched", "nothing");
  if (recording_->windows > 0) {
    outbox().post_fact("cupti.windows", std::to_string(recording_->windows));
    outbox().post_fact("cupti.departures", std::to_string(recording_->departures));
  }
  the<Buffers>().set_read(false);
  recording_.reset();
}

void Controller::note_exit() {
  exited_ = true;
  hurry();
  const std::unique_lock lock(mutex_, std::chrono::nanoseconds(kDrainPatience));
}

bool Controller::keep_leaving() {
  const OwnCalls own;
  const std::scoped_lock lock(mutex_);
  if (recording_ || exited_) return false;
  take_steps();
  return next_step(state_, situation()).has_value();
}

const char* Controller::lasting_obstacle() const {
  if (!has_driver_hooks()) return "gpuwhy does not know this driver's layout";
  if (!Queues::is_supported()) return "the driver is older than CUDA 12.5";
  return cupti_.can_finalize_graphs() ? nullptr : "CUPTI is older than 12.6";
}

const char* Controller::obstacle_to_leaving() const {
  if (const char* obstacle = lasting_obstacle()) return obstacle;
  if (!the<CallbackGate>().is_installed()) return "gpuwhy does not know the layout of this driver's callbacks";
  return graphs_ == Graphs::at_risk ? "leaving could spoil the program's CUDA graphs" : nullptr;
}

Situation Controller::situation() const {
  return {.wanted = recording_ && recording_->wanted && !recording_->refused,
          .delivered = !the<Buffers>().any_lent(closing_loans_),
          .may_leave = obstacle_to_leaving() == nullptr,
          .leaving_failed = standstill_.seems_out_of_reach(),
          .may_switch_off = cupti_.can_switch_while_running()};
}

void Controller::enter(Step step) {
  state_ = after(state_, step).value_or(state_);
  the<GraphLock>().require(state_.owner == Owner::tracer);
}

void Controller::take_steps() {
  while (const auto step = next_step(state_, situation())) {
    if (!perform(*step)) return;
  }
  standstill_.call_off();
  if (state_.owner == Owner::tracer && state_.window != Window::open && !situation().may_leave) note_stay();
}

bool Controller::perform(Step step) {
  const State before = state_;
  switch (step) {
    case Step::attach:
      if (has_driver_hooks() && Queues::is_supported()) {
        standstill_.approach([&] { return attach_at_standstill(); });
      } else {
        attach(false);
      }
      break;
    case Step::open: open_window(false); break;
    case Step::close: close_window(); break;
    case Step::finish_closing: finish_closing(); break;
    case Step::leave: standstill_.approach([&] { return leave(); }); break;
    case Step::switch_off:
      kernel_records_on_ = false;
      switch_migrations(false);
      cupti_.switch_records(false);
      enter(Step::switch_off);
      note_stay();
      break;
    case Step::hand_over:
    case Step::take_back: break;
  }
  return state_ != before;
}

bool Controller::attach_at_standstill() {
  attach(true);
  return true;
}

void Controller::attach(bool queue_is_empty) {
  the<GraphTimer>().stop();
  const bool first_and_late = !std::exchange(ever_attached_, true) && recording_->options.is_late();
  // The gate has not counted a call that began before there were hooks.
  if (first_and_late && queue_is_empty) await_rest(hooked_at_ + kUnseenCallPatience - now());
  const bool may_be_running = first_and_late && cupti_.was_loaded();
  const auto threads = may_be_running ? list_threads() : std::vector<uint32_t>();
  const CUptiResult result = cupti_.attach(Calls::on_callback, !hooked_);
  renew_exit_handler();
  guard_callbacks();
  if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED) return yield_to_unseen_client();
  if (result != CUPTI_SUCCESS) return refuse(cupti_.explain(result));
  // Where that did not start CUPTI's thread, an earlier client had, and what it did to graphs is not known.
  if (may_be_running && std::ranges::includes(threads, list_threads())) graphs_ = Graphs::at_risk;

  cupti_.take_dropped();  // Finalizing counts one record of its own as dropped, and that count outlives it.
  {
    const CallbackGate::Mute mute(the<CallbackGate>());
    the<Calls>().hook(cupti_, recording_->options.all_calls);
  }
  kernel_records_on_ = true;
  cupti_saw_managed_ = queue_is_empty && show_managed_memory();
  enter(Step::attach);
  outbox().post_status(wire::State::ready);
  if (recording_->wanted) open_window(queue_is_empty);
}

void Controller::open_window(bool queue_is_empty) {
  if (!state_.records_on) {
    if (const CUptiResult result = cupti_.switch_records(true); result != CUPTI_SUCCESS)
      return refuse(cupti_.explain(result));
    kernel_records_on_ = true;
  }
  switch_migrations(true);
  the<Operators>().set_window(true);
  the<Calls>().set_recording(true);
  enter(Step::open);
  ++recording_->windows;
  outbox().post_status(wire::State::tracing, now(), queue_is_empty);
}

// The last window of a recording keeps the work that is still queued. In any other, that runs beside untraced work.
void Controller::close_window() {
  closed_at_ = now();
  the<Calls>().set_recording(false);
  the<Operators>().set_window(false);
  closing_loans_ = the<Buffers>().loans();
  enter(Step::close);
  if (!recording_->ending) outbox().post_status(wire::State::pausing, closed_at_);
}

void Controller::finish_closing() {
  read_buffers();
  enter(Step::finish_closing);
  outbox().post_status(wire::State::paused, closed_at_);
}

// At a standstill. Kernel records must be on as CUPTI is finalized, or it does not restore the graphs that it traced.
bool Controller::leave() {
  if (graphs_ == Graphs::at_risk) return false;
  switch_migrations(false);
  cupti_.flush(true);
  read_buffers();
  if (state_.window == Window::closing) finish_closing();
  if (!the<CallbackGate>().close(kUnseenCallPatience)) return false;
  cupti_.disable_callbacks();
  if (!state_.records_on) {
    cupti_.enable_kernel_records();
    cupti_.flush(true);
  }
  cupti_.finalize();
  the<CallbackGate>().open();
  the<Calls>().unhook();
  the<Buffers>().write_off();
  kernel_records_on_ = false;
  graphs_ = Graphs::untouched;
  enter(Step::leave);
  if (!recording_ || recording_->ending) return true;
  if (recording_->departures++ == 0 && !recording_->stayed) outbox().post_fact("cupti.between_windows", "absent");
  the<GraphTimer>().start();
  return true;
}

void Controller::guard_callbacks() const {
  if (hooked_) the<CallbackGate>().install(cupti_.some_function());
}

void Controller::note_stay() {
  if (!recording_ || recording_->ending || recording_->windows == 0 || std::exchange(recording_->stayed, true)) return;
  const char* obstacle = obstacle_to_leaving();
  outbox().post_fact("cupti.between_windows", "attached");
  outbox().post_notice(std::string("CUPTI stayed attached between windows, which slows launches, since ") +
                       (obstacle != nullptr ? obstacle : "the GPU's queue never ran empty") + ".");
}

void Controller::note_graph_launch() {
  Graphs graphs = graphs_;
  while (after_launch(graphs, kernel_records_on_) != graphs &&
         !graphs_.compare_exchange_weak(graphs, after_launch(graphs, kernel_records_on_))) {
  }
}

// A program with no managed memory pays nothing for these records, since they are never switched on.
void Controller::switch_migrations(bool on) {
  if (on == migrations_on_ || (on && !cupti_saw_managed_)) return;
  const bool switched = cupti_.switch_migrations(on) == CUPTI_SUCCESS;
  migrations_on_ = on && switched;
  if (on && !std::exchange(recording_->tried_migrations, true))
    outbox().post_fact("cupti.migrations", switched ? "traced" : "refused");
}

void Controller::note_managed_allocation() {
  if (cupti_saw_managed_.exchange(true)) return;
  const NoCancellation no_cancellation;
  const OwnCalls own;
  const auto lock = lock_at_once();
  if (state_.window == Window::open && !exited_) switch_migrations(true);
}

void Controller::flush_periodically() {
  flush_period_ = std::min(flush_period_ * 2, kLongestFlushPeriod);
  next_flush_ = now() + flush_period_;
  if (state_.owner != Owner::tracer || !cupti_.can_switch_while_running()) return;
  cupti_.flush(false);
  recording_->translator->observe_clock();
  for (Buffers::Buffer* buffer : the<Buffers>().withheld_since(now() - kLongestWithheld))
    recording_->translator->translate_complete_part(*buffer);
}

void Controller::read_buffers() {
  if (!recording_ || !recording_->translator) return;
  auto filled = the<Buffers>().take_filled();
  const bool ours = state_.owner == Owner::tracer;
  if (ours && !filled.empty()) recording_->translator->observe_clock();
  for (Buffers::Buffer& buffer : filled) {
    if (ours) recording_->translator->translate(buffer);
    the<Buffers>().recycle(buffer.data);
  }
  recording_->translator->post_losses();
}

int Controller::serve_client(const OtherClient::Function& function, const Arguments& arguments) {
  if (function.verb == OtherClient::Verb::read_record) {
    client_read_at_.store(now(), std::memory_order_relaxed);
    return arguments.pass_to(function.address);
  }
  const NoCancellation no_cancellation;
  auto lock = lock_at_once();
  if (state_.owner != Owner::other && !function.only_tidies()) quietly([&] { hand_over(); });
  const Arguments passed = client_.with_valid_handle(function, arguments);
  if (function.only_tidies()) client_.note(function, arguments);
  if (state_.owner != Owner::other) return CUPTI_SUCCESS;

  ++client_calls_;
  follow_client();
  lock.unlock();
  const int result = passed.pass_to(function.address);
  lock.lock();
  --client_calls_;
  quietly([&] { guard_callbacks(); });
  if (result == CUPTI_SUCCESS && !function.only_tidies()) quietly([&] { client_.note(function, arguments); });
  if (result == CUPTI_SUCCESS && function.verb == OtherClient::Verb::finalize) graphs_ = Graphs::untouched;
  follow_client();
  return result;
}

void Controller::follow_client() {
  kernel_records_on_ = client_.records_kernels();
  take_back_due_ = recording_ && client_calls_ == 0 && client_.has_finished() && !released_ &&
                   obstacle_to_leaving() == nullptr && !exited_;
}

// The client gets a fresh CUPTI where the tracer can leave. Otherwise it gets this one, switched off.
void Controller::hand_over() {
  const OwnCalls own;
  if (state_.window == Window::open) close_window();
  if (state_.owner == Owner::tracer && situation().may_leave && !exited_)
    standstill_.reach(kStartPatience, [&] { return leave(); });
  if (state_.owner == Owner::tracer) {
    kernel_records_on_ = false;
    switch_migrations(false);
    cupti_.flush(true);
    read_buffers();
    cupti_.release();
    released_ = true;
    cupti_.flush(true);
    the<Calls>().unhook();
    if (state_.window == Window::closing) finish_closing();
  }
  the<GraphTimer>().stop();
  enter(Step::hand_over);
  announce_interruption();
  client_.restore();
}

void Controller::yield_to_unseen_client() {
  guard_callbacks();
  client_.note_unseen_start();
  graphs_ = recording_->options.is_late() ? Graphs::at_risk : Graphs::traced;
  ever_attached_ = true;
  enter(Step::hand_over);
  announce_interruption();
}

void Controller::announce_interruption() {
  if (!hooked_) outbox().note_missed_allocation();
  outbox().post_status(wire::State::interrupted);
  outbox().post_notice("There is no trace while another tool, such as the program's own profiler, holds CUPTI.");
}

// A launch shows that the program has gone on from its profiler. That of a graph cannot wait: see `Graphs`.
void Controller::try_to_take_back(bool urgent) {
  if (!urgent && now() - client_read_at_.load(std::memory_order_relaxed) < kReadingPause) return;
  const NoCancellation no_cancellation;
  const OwnCalls own;
  const std::scoped_lock lock(mutex_);
  if (state_.owner != Owner::other) return;
  follow_client();
  if (take_back_due_ && !standstill_.is_backing_off())
    quietly([&] { standstill_.reach(kDrainPatience, [&] { return take_back(); }); });
}

bool Controller::take_back() {
  if (graphs_ == Graphs::at_risk) return false;
  cupti_.flush(true);
  if (!the<CallbackGate>().close(kUnseenCallPatience)) return false;
  if (graphs_ == Graphs::traced) cupti_.enable_kernel_records();
  cupti_.finalize();
  the<CallbackGate>().open();
  the<Buffers>().write_off();
  graphs_ = Graphs::untouched;
  take_back_due_ = false;
  enter(Step::take_back);
  outbox().post_status(wire::State::ready);
  return true;
}

}  // namespace gpuwhy::trace
