#include "trace/thread_rest.hpp"

#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <map>
#include <set>
#include <utility>

#include "trace/clock.hpp"
#include "trace/system.hpp"

namespace gpuwhy::trace {
namespace {

constexpr useconds_t kPollMicroseconds = 200;

/// A thread that has run for this long and not reached the gate was not on its way there.
constexpr int64_t kLongestVisit = kMillisecond;

/// A caller that has not come to rest in this time is taken to compute, and has only to be on a CPU. The time starts
/// again when a thread begins or ends, since a caller that starts threads sends each straight into CUPTI.
constexpr int64_t kWaitForRest = 5 * kMillisecond;

int64_t cpu_time(uint32_t thread) {
  constexpr uint32_t kThreadSchedulerClock = 6;  // Linux's MAKE_THREAD_CPUCLOCK(thread, CPUCLOCK_SCHED).
  timespec time{};
  clock_gettime(static_cast<clockid_t>(~thread << 3U | kThreadSchedulerClock), &time);
  return (time.tv_sec * 1000 * kMillisecond) + time.tv_nsec;
}

bool is_on_a_cpu(uint32_t thread) {
  const int64_t before = cpu_time(thread);
  return cpu_time(thread) != before;
}

}  // namespace

void await_rest(std::vector<uint32_t> threads, int64_t patience) {
  const int64_t deadline = now() + patience;
  std::erase(threads, this_thread());
  for (;; usleep(kPollMicroseconds)) {
    std::erase_if(threads, [](uint32_t thread) { return !is_busy(thread); });
    if (threads.empty() || now() > deadline) return;
  }
}

bool await_nobody_in_cupti(std::vector<uint32_t> callers, int64_t patience) {
  const int64_t start = now();
  std::ranges::sort(callers);

  // Any other thread may be in its first call. It is cleared once, since a pool's threads are seldom all at rest.
  std::set<uint32_t> cleared{this_thread()};
  std::map<uint32_t, int64_t> others;
  std::vector<uint32_t> threads = list_threads();
  for (const uint32_t thread : threads) {
    if (!std::ranges::binary_search(callers, thread)) others[thread] = cpu_time(thread);
  }
  int64_t unchanged_since = start;
  const auto is_outside = [&](uint32_t thread) {
    if (cleared.contains(thread)) return true;
    const auto other = others.find(thread);
    if (other == others.end())
      return !is_busy(thread) || (now() - unchanged_since > kWaitForRest && is_on_a_cpu(thread));
    return (!is_busy(thread) || cpu_time(thread) - other->second > kLongestVisit) && cleared.insert(thread).second;
  };

  // Twice in a row, since a thread that was blocked on one of CUPTI's locks may have got it during the first look.
  for (int in_a_row = 0; in_a_row < 2;) {
    if (const auto before = std::exchange(threads, list_threads()); before != threads) {
      unchanged_since = now();
      in_a_row = 0;
    }
    in_a_row = std::ranges::count_if(threads, is_outside) == std::ssize(threads) ? in_a_row + 1 : 0;
    if (in_a_row < 2 && now() - start > patience) return false;
    if (in_a_row == 0) usleep(kPollMicroseconds);
  }
  return true;
}

}  // namespace gpuwhy::trace
