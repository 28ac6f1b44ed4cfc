#include "trace/session.hpp"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <string>
#include <utility>

#include "trace/allocations.hpp"
#include "trace/buffers.hpp"
#include "trace/call_sites.hpp"
#include "trace/calls.hpp"
#include "trace/controller.hpp"
#include "trace/driver.hpp"
#include "trace/graph_timer.hpp"
#include "trace/locate.hpp"
#include "trace/memory/pools.hpp"
#include "trace/memory/tensors.hpp"
#include "trace/nvtx.hpp"
#include "trace/operators/operators.hpp"
#include "trace/operators/xla_modules.hpp"
#include "trace/outbox.hpp"
#include "trace/system.hpp"

namespace gpuwhy::trace {
namespace {

constexpr int kTickMs = 20;

/// With the wait for queued work, it is within what the recorder waits for a tracer to finish.
constexpr int64_t kXlaPatience = 1200 * kMillisecond;

// How long the program can be held up by a recorder that has stopped: once at its start, once at its end.
constexpr int kHandshakePatienceMs = 2000;
constexpr int kLastSendPatienceMs = 1000;
constexpr std::chrono::seconds kFinishPatience{5};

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

void post_setting(Outbox& outbox, Entrance entrance) {
  outbox.post_fact("cuda.driver", std::to_string(driver_version()));
  for (const char* name : kRecordedVariables) {
    if (const char* value = std::getenv(name)) outbox.post_fact(std::string("env.") + name, value);
  }
  const auto libraries = loaded_libraries();
  const auto is_loaded = [&](std::string_view part) {
    return std::ranges::any_of(libraries,
                               [&](const std::string& path) { return path.find(part) != std::string::npos; });
  };
  if (is_loaded("/jaxlib/") && entrance != Entrance::unbidden) the<XlaModules>().note_news();
  for (const auto& [part, framework] : kFrameworks) {
    if (is_loaded(part)) {
      outbox.post_fact("framework", framework);
      break;
    }
  }
}

/// What these number or remember holds for one recording.
void reset_parts(const wire::PythonOffsets& python) {
  the<CallSites>().reset(python);
  the<Calls>().reset();
  the<Allocations>().reset();
  the<GraphTimer>().reset();
  the<Operators>().reset();
  the<XlaModules>().reset();
  the<Tensors>().reset();
  the<Pools>().reset();
  forget_devices();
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

void Session::decline(const char* socket_path, std::string_view reason) {
  Link link;
  if (!link.connect(socket_path)) return;
  link.post(wire::Hello{wire::kVersion, 1});
  link.post(wire::Notice{now()}, "No trace, only samples. " + std::string(reason));
  link.post(wire::Loss{1}, "untraced_processes");
  link.post(wire::Status{now(), wire::State::finished});
  link.send(kHandshakePatienceMs);
  link.receive(kHandshakePatienceMs);
  link.close();
}

bool Session::start(const char* socket_path, Entrance entrance) {
  const bool late = entrance != Entrance::with_cuda;
  entrance_ = entrance;
  if (!link_.connect(socket_path)) return false;
  link_.post(wire::Hello{wire::kVersion, late ? 1U : 0U});
  link_.send(kHandshakePatienceMs);
  const auto configuration = link_.receive(kHandshakePatienceMs);
  if (!configuration || configuration->detach != 0) {
    link_.close();
    return false;
  }
  accept_range_events(true);
  reset_parts(configuration->python);
  auto& outbox = the<Outbox>();
  outbox.open();

  post_setting(outbox, entrance);
  Tensors::install();
  if (late) outbox.post_fact("attached", "late");
  the<Controller>().begin({configuration->all_calls != 0, entrance, configuration->oldest_gpu},
                          configuration->trace != 0);
  if (configuration->native_stacks != 0) {
    why_no_stacks_ = native_.start();
    native_.set_slow(configuration->trace == 0);
    // In a job that hangs, the threads that spin make no call by which they would be found.
    for (const uint32_t thread : entrance == Entrance::unbidden ? list_threads() : std::vector{this_thread()}) {
      if (is_busy(thread) || thread == this_thread()) native_.watch(thread);
    }
  }
  forward();
  link_.send(0);

  const auto body = [](void* self) -> void* {
    pthread_setname_np(pthread_self(), "gpuwhy");
    ask(&Driver::init, 0U);  // It returns once the program's own cuInit, which loaded the tracer, has ended.
    static_cast<Session*>(self)->serve();
    // Where the GPU was too busy for CUPTI to leave with the recording, it leaves later.
    quietly([] {
      while (the<Controller>().keep_leaving()) usleep(100'000);
    });
    return nullptr;
  };
  if (start_thread(body, this)) return true;
  request_ = Request::detach;
  serve();
  return false;
}

void Session::finish(bool exiting) {
  request_ = exiting ? Request::exit : Request::detach;
  the<Controller>().hurry();
  the<Buffers>().wake();
  std::unique_lock lock(mutex_);
  done_changed_.wait_for(lock, kFinishPatience, [&] { return done_; });
}

bool Session::finished() {
  const std::scoped_lock lock(mutex_);
  return done_;
}

void Session::serve() noexcept {
  quietly([&] { serve_until_asked_to_stop(); });
  quietly([&] { wind_down(); });  // If it fails, the recorder sees the socket close early.
  the<Outbox>().close();
  quietly([] { reset_parts({}); });
  // A session is never freed, and a notebook starts many, so it gives up its memory here.
  std::exchange(link_, {}).close();
  std::string().swap(batch_);
  const std::scoped_lock lock(mutex_);
  done_ = true;
  done_changed_.notify_all();
}

void Session::serve_until_asked_to_stop() {
  auto& controller = the<Controller>();
  while (request_ == Request::none && link_.connected()) {
    the<Buffers>().wait(kTickMs);
    while (const auto command = link_.receive(0)) {
      if (command->detach != 0) return;
      controller.want(command->trace != 0);
      native_.set_slow(command->trace == 0);
    }
    if (request_ != Request::none) return;
    controller.advance();
    the<Operators>().advance();
    the<XlaModules>().advance(the<Calls>().is_recording());
    the<Tensors>().advance();
    the<Pools>().advance();
    sample_calling_threads();
    forward();
    link_.send(kTickMs);
  }
}

void Session::wind_down() {
  the<Controller>().end(request_ == Request::exit);
  accept_range_events(false);
  if (entrance_ == Entrance::unbidden) await_xla_modules();
  the<Tensors>().post_samples();
  sample_calling_threads();
  forward(true);
  native_.stop();
  link_.post(wire::Status{now(), wire::State::finished});
  link_.send(kLastSendPatienceMs);
}

// No thread of the program's takes part in this recording's end, so one must be asked.
void Session::await_xla_modules() {
  auto& modules = the<XlaModules>();
  for (const int64_t deadline = now() + kXlaPatience;
       request_ == Request::none && link_.connected() && modules.has_more() && now() < deadline;
       usleep(kTickMs * 1000)) {
    modules.advance(false, true);
    forward();
    link_.send(kTickMs);
  }
}

void Session::sample_calling_threads() {
  if (!native_.running() && why_no_stacks_.empty()) return;
  const std::vector<uint32_t> threads = the<Calls>().threads();
  for (const uint32_t thread : threads) native_.watch(thread);
  // Helper processes start CUDA only to ask about the GPU, and their stacks are no loss.
  if (!why_no_stacks_.empty() && !threads.empty()) the<Outbox>().post_notice(std::exchange(why_no_stacks_, {}));
}

void Session::forward(bool last) {
  native_.post_samples();
  if (link_.congested() && !last) return;
  post_range_events(link_);
  the<Outbox>().take(batch_);
  link_.post_encoded(batch_);
}

}  // namespace gpuwhy::trace
