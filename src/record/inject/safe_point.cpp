#ifdef __x86_64__

#include "record/inject/safe_point.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>

#include <ctime>

#include "base/text.hpp"
#include "sample/procfs.hpp"

namespace gpuwhy::inject {
namespace {

constexpr size_t kDeepestStackBytes = 256U << 10U;

/// `clone` and `start_thread`, or `__libc_start_main` and its helper.
constexpr size_t kStartFrames = 2;

/// A wait for a length of time begins again in full, and so ends this much later at most.
constexpr int kLongestRepeatedMs = 200;

}  // namespace

bool is_c_library(std::string_view path) {
  return starts_with_any(base_name(path),
                         {"libc.so", "libc-2.", "libpthread.so", "libpthread-2.", "libdl.so", "libdl-2."});
}

SafePoints::SafePoints(pid_t pid) : pid_(pid), memory_(pid) {
  const std::string maps = read_file(proc_path(pid, "maps")).value_or("");
  mappings_ = parse_mappings(maps);
  modules_ = parse_modules(maps);
  unwinder_.set_modules(maps);
}

bool SafePoints::is_plain_wait(const Blocked& wait) const {
  const auto is_brief = [&](Address length) {
    const auto time = memory_.get<timespec>(length);
    return time && time->tv_sec == 0 && time->tv_nsec <= kLongestRepeatedMs * kMillisecond;
  };
  const auto& [first, second, third, fourth, fifth, sixth] = wait.arguments;
  switch (wait.number) {
    case SYS_poll: return static_cast<int>(third) <= kLongestRepeatedMs;
    case SYS_epoll_wait: return static_cast<int>(fourth) <= kLongestRepeatedMs;
    case SYS_epoll_pwait: return static_cast<int>(fourth) <= kLongestRepeatedMs && fifth == 0;
    case SYS_select:
    case SYS_wait4: return true;
    case SYS_pselect6: return sixth == 0;  // The kernel counts the time down, but a mask of signals would be lost.
    case SYS_ppoll: return fourth == 0;
    case SYS_nanosleep: return is_brief(first);
    case SYS_clock_nanosleep: return (second & TIMER_ABSTIME) != 0 || is_brief(third);
    case SYS_futex: {
      // The C library waits for its own locks with FUTEX_WAIT and the value 2, and may hold another meanwhile.
      const int operation = static_cast<int>(second) & FUTEX_CMD_MASK;
      return operation == FUTEX_WAIT_BITSET ||
             (operation == FUTEX_WAIT && static_cast<uint32_t>(third) != 2 && (fourth == 0 || is_brief(fourth)));
    }
    default: return false;
  }
}

bool SafePoints::has_locks(std::string_view path) {
  if (is_c_library(path) || base_name(path).starts_with("ld-")) return true;
  const auto [known, added] = has_locks_.try_emplace(std::string(path));
  const auto module = std::ranges::find(modules_, path, &Module::path);
  if (added && module != modules_.end())
    known->second = !find_symbols(proc_path(pid_, "root"), *module, {"malloc"}).empty();
  return known->second;
}

bool SafePoints::is_safe(StackSnapshot at, const std::optional<Blocked>& wait, size_t stack_needed) {
  const auto stack = std::ranges::upper_bound(mappings_, at.sp, {}, &Mapping::end);
  if (stack == mappings_.end() || stack->start + stack_needed > at.sp || (wait && !is_plain_wait(*wait))) return false;
  at.bytes.resize(std::min<size_t>(kDeepestStackBytes, stack->end - at.sp));
  at.bytes.resize(memory_.read(at.sp, at.bytes.data(), at.bytes.size()));
  const std::vector<Address> frames = unwinder_.unwind(at);
  if (frames.empty() || !unwinder_.is_entry_point(frames.back())) return false;

  const auto in_c_library = [&](Address frame) { return is_c_library(unwinder_.module_of(frame)); };
  const auto first = wait ? std::ranges::find_if_not(frames, in_c_library) : frames.begin();
  auto past = frames.end() - (in_c_library(frames.back()) ? 0 : 1);  // The main thread begins in the executable.
  for (size_t skipped = 0; skipped < kStartFrames && past > first && in_c_library(*(past - 1)); ++skipped) --past;
  return first < past &&
         std::none_of(first, past, [&](Address frame) { return has_locks(unwinder_.module_of(frame)); });
}

}  // namespace gpuwhy::inject

#endif
