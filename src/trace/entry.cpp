// All that the tracer exports. No exception crosses these functions, and none of them can fail the program.
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <memory>

#include "trace/controller.hpp"
#include "trace/driver.hpp"
#include "trace/errands.hpp"
#include "trace/exit.hpp"
#include "trace/nvtx.hpp"
#include "trace/session.hpp"
#include "trace/system.hpp"

#define EXPORT extern "C" __attribute__((visibility("default")))

namespace gpuwhy::trace {
namespace {

// A session that has started is never freed, since its thread may outlive a `finish` that timed out.
std::atomic<Session*> session{nullptr};
std::atomic<pid_t> session_pid{0};
std::atomic<bool> is_starting{false};

/// A forked child has the parent's session but none of its threads, and CUPTI's flush would wait for one for ever.
Session* own_session() { return session_pid == getpid() ? session.load() : nullptr; }

// It is registered again with each window.
void at_exit() {
  static std::atomic<bool> has_run{false};
  Session* current = own_session();
  if (current == nullptr || has_run.exchange(true)) return;
  const NoCancellation no_cancellation;
  current->finish(true);
  the<Controller>().note_exit();
  // A signal's handler may have called `exit` with one of the tracer's locks held.
  if (!current->finished()) OwnCalls::make_permanent();
}

void in_forked_child() {
  forget_range_events();
  if (is_starting.exchange(false)) OwnCalls::make_permanent();
  if (Session* inherited = session.exchange(nullptr)) {
    accept_range_events(false);
    OwnCalls::make_permanent();
    inherited->abandon();
  }
}

[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, in_forked_child);

bool is_recorded() { return is_starting || (own_session() != nullptr && !own_session()->finished()); }

bool attach(const char* socket_path, Entrance entrance) noexcept {
  if (socket_path == nullptr || OwnCalls::active() || is_starting.exchange(true)) return false;
  bool started = false;
  quietly([&] {
    if (own_session() != nullptr && !own_session()->finished()) return;
    const NoCancellation no_cancellation;
    auto fresh = std::make_unique<Session>();
    started = fresh->start(socket_path, entrance);
    if (!started) return accept_range_events(false);
    session_pid = getpid();
    session = fresh.release();
    renew_exit_handler();
  });
  is_starting = false;
  return started;
}

void visit(const char* socket_path) {
  constexpr int kTurns = 100;
  // `the<Driver>` keeps the functions that it finds, so it must not be made before there is a driver.
  if (int devices = 0; driver_version() == 0 || !ask(&Driver::device_count, &devices))
    return Session::decline(socket_path, "CUDA has not started in that process.");
  for (int turn = 0; turn < kTurns && is_recorded(); ++turn) usleep(10'000);  // An earlier capture may just be ending.
  if (is_recorded()) return Session::decline(socket_path, "Another gpuwhy is recording that process.");
  attach(socket_path, Entrance::unbidden);
}

}  // namespace

void renew_exit_handler() { std::atexit(at_exit); }

}  // namespace gpuwhy::trace

using namespace gpuwhy;  // NOLINT(google-build-using-namespace)

/// The driver calls this from cuInit, through CUDA_INJECTION64_PATH.
EXPORT int InitializeInjection() {
  const int saved_errno = errno;
  trace::attach(std::getenv(wire::kSocketVariable), trace::Entrance::with_cuda);
  errno = saved_errno;
  return 1;
}

/// Each library that uses NVTX calls this at its first range, through NVTX_INJECTION64_PATH.
EXPORT int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_export_table) {
  return trace::install_nvtx(get_export_table) ? 1 : 0;
}

/// The same for a library that uses one of NVTX's extensions.
EXPORT int InitializeInjectionNvtxExtension(nvtxExtModuleInfo_t* extension) {
  trace::install_nvtx_extension(*extension);
  return 1;
}

/// Comes before `gpuwhy_attach`, and before the recording, since the first call takes a while. The caller says whether
/// its own thread is capturing a stream.
EXPORT void gpuwhy_arrive(int caller_captures) {
  trace::quietly([&] {
    const trace::NoCancellation no_cancellation;
    if (!trace::OwnCalls::active()) trace::the<trace::Controller>().arrive(caller_captures != 0);
  });
}

/// Starts tracing a process in which CUDA has already started. 1 on success; 0 where the recorder does not answer or
/// the process is already being traced.
EXPORT int gpuwhy_attach(const char* socket_path) {
  return trace::attach(socket_path, trace::Entrance::invited) ? 1 : 0;
}

/// The same for `gpuwhy capture`, on a thread of its own making. The recorder ends it.
EXPORT void gpuwhy_visit(const char* socket_path) {
  trace::quietly([&] { trace::visit(socket_path); });
}

/// Sends what is left and has CUPTI leave. Ranges that no recorder took are dropped. `gpuwhy_attach` can follow.
EXPORT void gpuwhy_detach() {
  if (trace::Session* current = trace::own_session()) {
    trace::Errands::run_last();
    current->finish(false);
  }
  trace::drop_range_events();
}

/// As nvtxDomainRangePush and Pop, for callers that have no NVTX library.
EXPORT void gpuwhy_push_range(const char* domain, const char* name) {
  trace::add_range_event(wire::RangeEvent::push, domain, name);
}

EXPORT void gpuwhy_pop_range(const char* domain) { trace::add_range_event(wire::RangeEvent::pop, domain, {}); }

/// As nvtxDomainRangeStartEx and End. The caller chooses `id`, with its top bit set, so that it is none of NVTX's.
EXPORT void gpuwhy_start_range(const char* domain, const char* name, uint64_t id) {
  trace::add_range_event(wire::RangeEvent::start, domain, name, id);
}

EXPORT void gpuwhy_end_range(uint64_t id) { trace::add_range_event(wire::RangeEvent::end, {}, {}, id); }
