// A symbol refers back to its own parts, so a few hundred bytes can spell terabytes, or keep the demangler searching
// for hours before it writes any. `__cxa_demangle` cannot be stopped; libiberty's callback form of the same demangler
// takes no lock and allocates nothing, so a thread that runs it can.
#define HAVE_DECL_BASENAME 1  // Otherwise libiberty declares its own, against glibc's.
#include <demangle.h>
#include <pthread.h>

#include <atomic>
#include <ctime>

#include "base/text.hpp"

namespace gpuwhy {
namespace {

constexpr size_t kLongestName = 64U << 10U;
constexpr long kMostCpuNs = 100'000'000;
constexpr long kCheckPeriodNs = 10'000'000;
constexpr long kSecondNs = 1'000'000'000;

/// Whatever `ulimit -s` says. The demangler recurses up to 2,048 deep.
constexpr size_t kStackBytes = 4U << 20U;

/// After this many symbols have run out of time, no more are tried.
constexpr int kMostOverruns = 10;

struct Job {
  const char* symbol = nullptr;
  std::string name;  ///< With room for the longest.
  bool whole = false;
};

void take(const char* piece, size_t size, void* opaque) {
  std::string& name = static_cast<Job*>(opaque)->name;
  if (name.size() + size > kLongestName) pthread_exit(nullptr);
  name.append(piece, size);
}

void* spell(void* opaque) {
  auto* job = static_cast<Job*>(opaque);
  pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, nullptr);  // NOLINT(bugprone-*)
  const int succeeded = cplus_demangle_v3_callback(job->symbol, DMGL_PARAMS | DMGL_TYPES, take, job);
  pthread_setcanceltype(PTHREAD_CANCEL_DEFERRED, nullptr);
  job->whole = succeeded != 0;
  return nullptr;
}

/// Joins the thread. False if it had to be cancelled. Only its own CPU time counts, so a loaded machine changes
/// nothing.
bool ends_in_time(pthread_t thread) {
  for (;;) {
    timespec due{};
    clock_gettime(CLOCK_REALTIME, &due);
    due = {due.tv_sec + ((due.tv_nsec + kCheckPeriodNs) / kSecondNs), (due.tv_nsec + kCheckPeriodNs) % kSecondNs};
    if (pthread_timedjoin_np(thread, nullptr, &due) == 0) return true;
    clockid_t clock{};
    timespec used{};
    if (pthread_getcpuclockid(thread, &clock) == 0) clock_gettime(clock, &used);
    if (used.tv_sec > 0 || used.tv_nsec > kMostCpuNs) break;
  }
  pthread_cancel(thread);
  pthread_join(thread, nullptr);
  return false;
}

}  // namespace

std::string demangle(std::string_view symbol) {
  static std::atomic<int> overruns;
  std::string mangled(symbol);
  if (!symbol.starts_with("_Z") || overruns >= kMostOverruns) return mangled;
  Job job{mangled.c_str()};
  job.name.reserve(kLongestName);

  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  pthread_t thread{};
  const bool started = pthread_create(&thread, &attributes, spell, &job) == 0;
  pthread_attr_destroy(&attributes);
  if (started && !ends_in_time(thread)) ++overruns;
  if (!job.whole) return mangled;
  job.name.shrink_to_fit();
  return std::move(job.name);
}

}  // namespace gpuwhy
