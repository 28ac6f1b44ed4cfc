#include "trace/session.hpp"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <string>
#include <utility>

#include "trace/driver.hpp"
#include "trace/locate.hpp"
#include "trace/nvtx.hpp"
#include "trace/system.hpp"

namespace gpuwhy::trace {
namespace {

constexpr int kTickMs = 20;
constexpr int64_t kLongestFlushPeriod = 500 * kMillisecond;

// How long the program can be held up by a recorder that has stopped: once at its start, once at its end.
constexpr int kHandshakePatienceMs = 2000;
constexpr int kLastSendPatienceMs = 1000;
constexpr std::chrono::seconds kFinishPatience{5};

/// How long a pause waits for queued work to end, before it gives up on those records.
constexpr int64_t kDrainPatience = 1500 * kMillisecond;

/// A forced flush costs the record of a kernel that is merely long, so the patience with a stall grows each time that
/// has happened.
constexpr int64_t kStallCheckPeriod = 2000 * kMillisecond;
constexpr int64_t kStallPatience = 17'000 * kMillisecond;
constexpr int64_t kStallBackOff = 4;

/// All that a recording keeps of the environment: what changes CUDA's behaviour, and what names the job and the rank.
/// They are read here, since programs often set them after they have started.
constexpr const char* kRecordedVariables[] = {"CUDA_LAUNCH_BLOCKING",
                                              "CUDA_VISIBLE_DEVICES",
                                              "CUDA_DEVICE_ORDER",
                                              "CUDA_DEVICE_MAX_CONNECTIONS",
                                              "CUDA_MODULE_LOADING",
                                              "NVIDIA_TF32_OVERRIDE",
                                              "PYTORCH_CUDA_ALLOC_CONF",
                                              "PYTORCH_ALLOC_CONF",
                                              "PYTORCH_NO_CUDA_MEMORY_CACHING",
                                              "XLA_PYTHON_CLIENT_PREALLOCATE",
                                              "XLA_PYTHON_CLIENT_MEM_FRACTION",
                                              "XLA_PYTHON_CLIENT_ALLOCATOR",
                                              "TF_FORCE_GPU_ALLOW_GROWTH",
                                              "RANK",
                                              "LOCAL_RANK",
                                              "WORLD_SIZE",
                                              "OMPI_COMM_WORLD_RANK",
                                              "OMPI_COMM_WORLD_SIZE",
                                              "PMI_RANK",
                                              "PMI_SIZE",
                                              "SLURM_PROCID",
                                              "SLURM_NTASKS",
                                              "SLURM_JOB_ID",
                                              "TORCHELASTIC_RUN_ID"};

/// Libraries whose presence shapes the advice.
constexpr std::pair<std::string_view, const char*> kFrameworks[] = {{"/libtorch_cuda.so", "pytorch"},
                                                                    {"/jaxlib/", "jax"},
                                                                    {"/libtensorflow_framework.so", "tensorflow"},
                                                                    {"/cupy/", "cupy"}};

void post_setting(Link& link) {
  link.post(wire::Fact{now()}, "cuda.driver=" + std::to_string(driver_version()));
  for (const char* name : kRecordedVariables) {
    if (const char* value = std::getenv(name)) link.post(wire::Fact{now()}, std::string("env.") + name + "=" + value);
  }
  const auto libraries = loaded_libraries();
  for (const auto& [part, framework] : kFrameworks) {
    if (std::ranges::any_of(libraries, [&](const std::string& path) { return path.find(part) != std::string::npos; })) {
      link.post(wire::Fact{now()}, std::string("framework=") + framework);
      break;
    }
  }
}

/// CUPTI keeps its callbacks and buffers from one session to the next, and may call them while the program exits.
Buffers& buffers() {
  static auto* const instance = new Buffers;
  return *instance;
}

void CUPTIAPI on_buffer_request(uint8_t** buffer, size_t* size, size_t* most_records) noexcept {
  *buffer = nullptr;
  *size = *most_records = 0;
  try {
    *buffer = buffers().lend();
    if (*buffer != nullptr) *size = Buffers::kSize;
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): CUPTI counts what it then drops
  }
}

void CUPTIAPI on_buffer_complete(CUcontext, uint32_t, uint8_t* buffer, size_t, size_t filled) noexcept {
  try {
    buffers().accept(buffer, filled);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): out of memory; the program comes first
  }
}

/// Starts a detached thread that takes none of the program's signals.
bool start_thread(void* (*body)(void*), void* argument) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread{};
  const bool started = pthread_create(&thread, nullptr, body, argument) == 0;
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (started) pthread_detach(thread);
  return started;
}

}  // namespace

bool Session::start(const char* socket_path, bool late) {
  if (!link_.connect(socket_path)) return false;
  link_.post(wire::Hello{wire::kVersion, late ? 1U : 0U});
  link_.send(kHandshakePatienceMs);
  const auto configuration = link_.receive(kHandshakePatienceMs);
  if (!configuration || configuration->detach != 0) {
    link_.close();
    return false;
  }
  accept_range_events(true);
  buffers().set_read(true);

  post_setting(link_);
  if (late) link_.post(wire::Fact{now()}, "attached=late");
  wanted_ = configuration->trace != 0;
  take_cupti({configuration->graph_nodes != 0, configuration->all_calls != 0, late, configuration->oldest_gpu});
  if (cupti_on_ && wanted_) open_window(!late);
  if (configuration->native_stacks != 0) {
    why_no_stacks_ = native_.start();
    native_.set_slow(configuration->trace == 0);
    native_.watch(this_thread());
    native_.post_samples(link_);
  }
  link_.send(0);

  const auto body = [](void* self) -> void* {
    pthread_setname_np(pthread_self(), "gpuwhy");
    static_cast<Session*>(self)->serve();
    return nullptr;
  };
  if (start_thread(body, this)) return true;
  request_ = Request::detach;
  serve();
  return false;
}

void Session::take_cupti(const TraceOptions& options) {
  if (const std::string problem = cupti_.open(options, on_buffer_request, on_buffer_complete); !problem.empty())
    return refuse_trace(problem);
  link_.post(wire::Fact{now()}, "cupti.path=" + cupti_.path());
  link_.post(wire::Fact{now()}, "cupti.version=" + std::to_string(cupti_.version()));
  const bool used = cupti_.has_earlier_client();
  if (const bool subscribed = cupti_.has_other_client(); subscribed || used) return give_way(subscribed);
  if (const std::string problem = cupti_.start(); !problem.empty()) return refuse_trace(problem);
  announce_cupti();
}

void Session::announce_cupti() {
  cupti_on_ = true;
  displaced_ = false;
  cupti_.observe_clock(clock_);
  post_status(wire::State::ready);
}

void Session::refuse_trace(const std::string& problem) {
  if (std::exchange(refused_, true)) return;
  link_.post(wire::Notice{now()}, "No trace, only samples. " + problem);
  link_.post(wire::Loss{1}, "untraced_processes");
}

void Session::finish(bool exiting) {
  request_ = exiting ? Request::exit : Request::detach;
  buffers().wake();
  std::unique_lock lock(mutex_);
  done_changed_.wait_for(lock, kFinishPatience, [&] { return done_; });
}

bool Session::finished() {
  const std::scoped_lock lock(mutex_);
  return done_;
}

void Session::serve() noexcept {
  try {
    serve_until_asked_to_stop();
  } catch (const std::exception&) {
    request_ = Request::detach;
  }
  try {
    wind_down();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the recorder sees the socket close early
  }
  buffers().set_read(false);
  // A session is never freed, and a notebook starts many, so the link takes its buffers with it.
  std::exchange(link_, {}).close();
  const std::scoped_lock lock(mutex_);
  done_ = true;
  done_changed_.notify_all();
}

void Session::serve_until_asked_to_stop() {
  next_flush_ = now() + flush_period_;
  stall_patience_ = kStallPatience;
  while (request_ == Request::none && link_.connected()) {
    buffers().wait(kTickMs);
    while (const auto command = link_.receive(0)) {
      if (command->detach != 0) return;
      wanted_ = command->trace != 0;
      native_.set_slow(!wanted_);
      obey();
    }
    if (now() >= next_flush_) flush_periodically();
    if (closing_ && !buffers().any_lent(closing_->loans)) {
      finish_closing();
      obey();
    }
    forward();
    link_.send(kTickMs);
  }
}

void Session::wind_down() {
  if (request_ != Request::exit && still_own_cupti() && !hears_echo(false) && !hears_echo(true)) give_way(false);
  if (still_own_cupti()) {
    const int64_t ended = now();
    if (request_ != Request::exit) {
      if (tracing_) cupti_.trace(false);
      cupti_.stop();
    }
    flush_all(request_ != Request::exit && tracing_ ? kDrainPatience : 0);
    if (request_ == Request::exit && tracing_ && buffers().any_lent() && !hears_echo(true)) give_way(false);
    if (tracing_) link_.post(wire::Status{ended, wire::State::paused});
    if (closing_) finish_closing();
  }
  accept_range_events(false);
  forward();
  native_.stop();
  post_status(wire::State::finished);
  link_.send(kLastSendPatienceMs);
}

// A window waits for the last one's work to end. Otherwise the launches between the two would leave a hole in its
// queue.
void Session::obey() {
  if (wanted_ == tracing_ || closing_ || !still_own_cupti()) return;
  if (wanted_) {
    open_window(false);
  } else if (hears_echo(false)) {  // Otherwise the switches may be another client's by now. The next flush asks again.
    close_window();
  }
}

void Session::open_window(bool queue_is_empty) {
  const int64_t opened = now();
  if (const std::string problem = cupti_.trace(true); !problem.empty()) return refuse_trace(problem);
  tracing_ = true;
  translator_.skip_calls_until(opened);
  post_status(wire::State::tracing, queue_is_empty);
}

// Nothing waits here, and no flush is forced, which would cut short the records of the work that is still queued.
void Session::close_window() {
  const int64_t time = now();
  cupti_.trace(false);
  tracing_ = false;
  translator_.skip_calls_from(time);
  closing_ = {time, buffers().loans()};
  link_.post(wire::Status{time, wire::State::pausing});
}

void Session::finish_closing() {
  forward();
  if (const auto closed = std::exchange(closing_, std::nullopt))
    link_.post(wire::Status{closed->time, wire::State::paused});
}

void Session::flush_periodically() {
  if (cupti_on_ && !std::exchange(echo_sent_, true)) driver_version();
  if (cupti_on_) cupti_.flush(false);
  flush_period_ = std::min(flush_period_ * 2, kLongestFlushPeriod);
  next_flush_ = now() + flush_period_;
  // Silence means an idle program, the time between windows, or a profiler that has taken our buffers. Asking takes the
  // subscription for a moment, which that profiler may be about to want, so ask rarely.
  constexpr uint64_t kFlushesPerQuestion = 4;
  silent_flushes_ = buffers().take_activity() ? 0 : silent_flushes_ + 1;
  look_for_stall();
  if (tracing_ && !wanted_) obey();
  if (silent_flushes_ % kFlushesPerQuestion != 1) return;
  if (displaced_) {
    try_to_reclaim_cupti();
  } else {
    still_own_cupti();
  }
}

// CUPTI withholds a buffer until its last kernel has ended, so one that hangs would keep all that came before it.
// Buffers come and go even then, since each flush makes a record of its own: only those that stay can tell.
void Session::look_for_stall() {
  if (now() < stall_check_) return;
  stall_check_ = now() + kStallCheckPeriod;
  const bool progressed = std::exchange(operations_seen_, translator_.operations()) != translator_.operations();
  const Buffers::Fingerprints before = std::exchange(held_, {});
  if (!progressed && (tracing_ || closing_)) held_ = buffers().fingerprints();
  const auto stayed = [&](const auto& buffer) { return before.contains(buffer.first); };
  const auto changed = [&](const auto& buffer) { return stayed(buffer) && before.at(buffer.first) != buffer.second; };
  if (std::ranges::none_of(held_, stayed) || std::ranges::any_of(held_, changed)) unchanged_since_ = now();
  if (now() - unchanged_since_ < stall_patience_ || !still_own_cupti()) return;

  unchanged_since_ = now();
  cupti_.flush(true);
  if (forward()) {
    stall_patience_ *= kStallBackOff;
    // What was queued will run untraced, as it does when a window opens.
    if (tracing_) post_status(wire::State::tracing);
  }
  if (buffers().any_lent() && !hears_echo(true)) give_way(false);
}

// A client that takes the buffers without subscribing, or that came and went between two questions, shows only in that
// a call of our own no longer reaches them. Silence proves nothing until such a call has once been heard.
bool Session::hears_echo(bool forced) {
  buffers().take_activity();
  driver_version();
  cupti_.flush(forced);
  return buffers().take_activity() || !translator_.heard_own_call();
}

void Session::flush_all(int64_t patience) {
  for (const int64_t deadline = now() + patience; now() < deadline; usleep(2000)) {
    cupti_.flush(false);
    if (!buffers().any_lent()) break;
  }
  cupti_.flush(true);
  forward();
}

bool Session::still_own_cupti() {
  if (!cupti_on_) return false;
  if (cupti_.has_other_client()) {
    give_way(true);
  } else if (request_ != Request::exit && (cupti_.has_thread_buffers() || !buffers().any_lent()) &&
             !hears_echo(false)) {
    give_way(false);
  }
  return cupti_on_;
}

// Every switch and flush acts on the whole process, so CUPTI is left to the other tool for as long as it stays. Only a
// subscription shows how long that is.
void Session::give_way(bool subscribed) {
  forward();
  cupti_on_ = tracing_ = false;
  translator_.skip_calls_from(now());
  displaced_ = subscribed;
  closing_.reset();
  post_status(wire::State::interrupted);
  link_.post(wire::Notice{now()},
             subscribed ? "There is no trace while another tool, such as the program's own profiler, holds CUPTI."
                        : "There is no trace from where another tool, such as the program's own profiler, took CUPTI.");
}

void Session::try_to_reclaim_cupti() {
  if (cupti_.has_other_client()) return;
  buffers().write_off();
  if (!cupti_.reclaim()) return;
  announce_cupti();
  obey();
}

bool Session::forward() {
  const auto filled = buffers().take_filled();
  if (cupti_on_ && !filled.empty()) cupti_.observe_clock(clock_);
  for (const Buffers::Filled& buffer : filled) {
    if (cupti_on_) translator_.translate(buffer.data, buffer.size, tracing_ || closing_);
    buffers().recycle(buffer.data);
  }
  if (!filled.empty() && native_.running()) {
    for (const uint32_t thread : translator_.calling_threads()) native_.watch(thread);
  }
  // Helper processes start CUDA only to ask about the GPU, and their stacks are no loss.
  if (!why_no_stacks_.empty() && !translator_.calling_threads().empty())
    link_.post(wire::Notice{now()}, std::exchange(why_no_stacks_, {}));
  const bool cut_short = translator_.any_cut_short();
  translator_.post_losses();
  post_range_events(link_);
  native_.post_samples(link_);
  return cut_short;
}

void Session::post_status(wire::State state, bool queue_was_empty) {
  link_.post(wire::Status{now(), state, queue_was_empty ? 1U : 0U});
}

}  // namespace gpuwhy::trace
