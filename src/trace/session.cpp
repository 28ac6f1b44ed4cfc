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

constexpr int64_t kQuestionPeriod = 2000 * kMillisecond;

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

/// Proton loads a second copy of libcupti, which fails once the first has been used.
bool brings_own_cupti() {
  return std::ranges::any_of(loaded_libraries(),
                             [](const std::string& path) { return path.ends_with("/libproton.so"); });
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

/// Another client shows in that the record which `provoke` causes no longer reaches our buffers.
template <class Function>
bool hears_echo(const Function& provoke) {
  constexpr int kTries = 3;
  for (int tried = 0; tried < kTries; ++tried) {
    if (tried > 0) usleep(2000);
    buffers().take_activity();
    const auto before = buffers().peek(Buffers::Which::newest);
    provoke();
    if (buffers().peek(Buffers::Which::newest) != before || buffers().take_activity()) return true;
  }
  return false;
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
  if (brings_own_cupti()) return refuse_trace("The program has loaded Triton's Proton, which needs CUPTI to itself.");
  if (const std::string problem = cupti_.open(options, on_buffer_request, on_buffer_complete); !problem.empty())
    return refuse_trace(problem);
  link_.post(wire::Fact{now()}, "cupti.path=" + cupti_.path());
  link_.post(wire::Fact{now()}, "cupti.version=" + std::to_string(cupti_.version()));
  const bool used = cupti_.has_earlier_client();
  // The hooks that an earlier session has left make the question unsafe while threads run. Its callbacks can tell too.
  if (!options.late || await_rest() || !Cupti::was_claimed()) {
    buffers().write_off();
    if (cupti_.has_other_client()) return give_way(Rival::subscribed);
    if (used) return give_way(Rival::quiet);
  } else if (cupti_.has_thread_buffers() || !hears_echo([&] { cupti_.dump_devices(); })) {
    return give_way(Rival::unknown);
  }
  if (const std::string problem = cupti_.start(); !problem.empty()) return refuse_trace(problem);
  announce_cupti();
}

void Session::announce_cupti() {
  cupti_on_ = true;
  rival_ = Rival::none;
  echoes_ = 0;
  translator_.forget_own_call();
  next_question_ = now() + kQuestionPeriod;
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
  Request none = Request::none;
  request_.compare_exchange_strong(none, Request::detach);
  // At the exit, an echo could call back into a profiler that has already been torn down.
  if (cupti_on_ && request_ == Request::exit && await_rest() && cupti_.has_other_client()) give_way(Rival::subscribed);
  if (still_own_cupti()) {
    const int64_t ended = now();
    if (request_ != Request::exit) {
      if (tracing_) cupti_.trace(false);
      cupti_.stop();
    }
    flush_all(request_ != Request::exit && tracing_ ? kDrainPatience : 0);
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
  if (wanted_ == tracing_ || closing_) return;
  const bool ours = still_own_cupti();
  if (wanted_ && cupti_on_) {
    open_window(false);
  } else if (ours) {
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
  if (still_own_cupti()) {
    cupti_.flush(false);
    look_for_stall();
    if (!wanted_) obey();
  } else {
    try_to_reclaim_cupti();
  }
  flush_period_ = std::min(flush_period_ * 2, kLongestFlushPeriod);
  next_flush_ = now() + flush_period_;
}

// CUPTI withholds a buffer until its last kernel has ended, so one that hangs would keep all that came before it.
// Records are added even then, by flushes and by threads that poll. Only work that ends changes those already there.
void Session::look_for_stall() {
  if (now() < stall_check_) return;
  stall_check_ = now() + kStallCheckPeriod;
  const bool progressed = std::exchange(operations_seen_, translator_.operations()) != translator_.operations();
  const auto before = std::exchange(held_, std::nullopt);
  if (!progressed && (tracing_ || closing_)) held_ = buffers().peek(Buffers::Which::oldest);
  if (!held_ || !before || held_->loan != before->loan || !held_->bytes.starts_with(before->bytes))
    unchanged_since_ = now();
  if (now() - unchanged_since_ < stall_patience_) return;

  unchanged_since_ = now();
  cupti_.flush(true);
  if (forward()) {
    stall_patience_ *= kStallBackOff;
    // What was queued will run untraced, as it does when a window opens.
    if (tracing_) post_status(wire::State::tracing);
  }
}

void Session::flush_all(int64_t patience) {
  for (const int64_t deadline = now() + patience; now() < deadline; usleep(2000)) {
    cupti_.flush(false);
    if (!buffers().any_lent()) break;
  }
  cupti_.flush(true);
  forward();
}

// Calls are recorded only once there is a context, so silence proves nothing until echoes have been heard. Until then
// the subscription has to tell. One echo could be another thread's record.
bool Session::still_own_cupti() {
  if (!cupti_on_) return false;
  const bool changed = cupti_.has_thread_buffers();
  if (!changed && hears_echo(driver_version)) {
    ++echoes_;
    return true;
  }
  const bool taken = changed || echoes_ > 2 || translator_.heard_own_call();
  if (taken) next_question_ = 0;
  const bool asks = may_ask() || (!taken && request_ != Request::none);
  if (asks && cupti_.has_other_client()) {
    give_way(Rival::subscribed);
  } else if (taken) {
    give_way(asks ? Rival::quiet : Rival::unknown);
  }
  return cupti_on_ && asks;
}

// Asking is safe only while no other thread enters a call. It also takes the subscription for a moment, which a
// profiler may be about to want, so it is done rarely.
bool Session::may_ask() {
  if (now() < next_question_) return false;
  next_question_ = now() + kQuestionPeriod;
  return await_rest();
}

// Every switch and flush acts on the whole process, so CUPTI is left to the other tool for as long as it stays.
void Session::give_way(Rival by) {
  forward();
  buffers().write_off();
  cupti_on_ = tracing_ = false;
  translator_.skip_calls_from(now());
  rival_ = by;
  closing_.reset();
  post_status(wire::State::interrupted);
  link_.post(wire::Notice{now()},
             "There is no trace while another tool, such as the program's own profiler, holds CUPTI.");
  if (translator_.saw_whole_graph())
    link_.post(wire::Notice{now()}, "That tool sees no kernels inside CUDA graphs unless gpuwhy has --graph-nodes.");
}

void Session::try_to_reclaim_cupti() {
  if (rival_ == Rival::none || rival_ == Rival::quiet || !may_ask()) return;
  if (cupti_.has_other_client()) {
    rival_ = Rival::subscribed;
    return;
  }
  const bool left = std::exchange(rival_, Rival::quiet) == Rival::subscribed;
  if (!left || !cupti_.reclaim()) return;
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
