#include "record/running_stacks.hpp"

#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <bit>
#include <cstring>
#include <ctime>

namespace gpuwhy {
namespace {

constexpr Nanos kRunningPeriod = 10 * kMillisecond;
constexpr uint32_t kRunningStackBytes = 24U << 10U;
constexpr size_t kRingBytes = 128U << 10U;

// For each of DWARF's registers, its place among those of asm/perf_regs.h that are asked for.
#ifdef __aarch64__
constexpr uint64_t kPerfRegisters = (uint64_t{1} << 33U) - 1;
constexpr size_t kDwarfRegisters = 32, kSpPlace = 31, kPcPlace = 32;
constexpr size_t place_of_register(size_t number) { return number; }
#else
constexpr uint64_t kPerfRegisters = 0xFF'01FF;  // ax, bx, cx, dx, si, di, bp, sp, ip, and r8 to r15
constexpr size_t kDwarfRegisters = 17, kSpPlace = 7, kPcPlace = 8;
constexpr size_t place_of_register(size_t number) {
  constexpr size_t kPlaces[] = {0, 3, 2, 1, 4, 5, 6, 7, 9, 10, 11, 12, 13, 14, 15, 16, 8};
  return kPlaces[number];
}
#endif

struct SampleHead {
  perf_event_header header;
  Nanos time;
  uint64_t abi;
  std::array<uint64_t, std::popcount(kPerfRegisters)> registers;
  uint64_t room;  ///< For the stack's bytes, after which follows how many of them are valid.
};

size_t page_size() { return static_cast<size_t>(getpagesize()); }

}  // namespace

RunningStacks::RunningStacks(ThreadId thread) {
  perf_event_attr wanted{.type = PERF_TYPE_SOFTWARE, .size = sizeof wanted, .config = PERF_COUNT_SW_TASK_CLOCK};
  wanted.sample_period = kRunningPeriod;
  wanted.sample_type = PERF_SAMPLE_TIME | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
  wanted.sample_regs_user = kPerfRegisters;
  wanted.sample_stack_user = kRunningStackBytes;
  wanted.exclude_kernel = wanted.exclude_hv = wanted.use_clockid = 1;
  wanted.clockid = CLOCK_MONOTONIC;
  event_ = Fd(static_cast<int>(syscall(SYS_perf_event_open, &wanted, thread, -1, -1, PERF_FLAG_FD_CLOEXEC)));
  const size_t size = page_size() + kRingBytes;
  void* mapped = event_ ? mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, event_.get(), 0) : MAP_FAILED;
  if (mapped != MAP_FAILED) ring_ = {static_cast<char*>(mapped), size};
}

RunningStacks::~RunningStacks() {
  if (!ring_.empty()) munmap(ring_.data(), ring_.size());
}

void RunningStacks::drain(const std::function<void(Nanos, StackSnapshot)>& take) {
  if (ring_.empty()) return;
  auto& counters = *reinterpret_cast<perf_event_mmap_page*>(ring_.data());
  const std::span<const char> data = ring_.subspan(page_size());
  const auto copy = [&](uint64_t from, void* to, size_t size) {
    const size_t before_wrap = std::min(size, kRingBytes - (from % kRingBytes));
    std::memcpy(to, &data[from % kRingBytes], before_wrap);
    std::memcpy(static_cast<char*>(to) + before_wrap, data.data(), size - before_wrap);
  };
  const uint64_t end = std::atomic_ref(counters.data_head).load(std::memory_order_acquire);
  SampleHead head{};
  for (uint64_t at = counters.data_tail; at < end; at += head.header.size) {
    copy(at, &head.header, sizeof head.header);
    if (head.header.type != PERF_RECORD_SAMPLE || head.header.size < sizeof head + kRunningStackBytes) continue;
    copy(at, &head, sizeof head);
    uint64_t valid = 0;
    copy(at + sizeof head + head.room, &valid, sizeof valid);
    StackSnapshot snapshot{.pc = head.registers[kPcPlace],
                           .sp = head.registers[kSpPlace],
                           .bytes = std::string(std::min<uint64_t>(valid, kRunningStackBytes), '\0')};
    for (size_t number = 0; number < kDwarfRegisters; ++number)
      snapshot.registers.push_back(head.registers[place_of_register(number)]);
    copy(at + sizeof head, snapshot.bytes.data(), snapshot.bytes.size());
    take(head.time, std::move(snapshot));
  }
  std::atomic_ref(counters.data_tail).store(end, std::memory_order_release);
}

}  // namespace gpuwhy
