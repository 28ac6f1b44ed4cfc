#ifdef __x86_64__

#include "record/inject/borrowed_thread.hpp"

#include <cpuid.h>
#include <elf.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <tuple>
#include <utility>

#include "base/error.hpp"
#include "base/os.hpp"

namespace gpuwhy::inject {
namespace {

constexpr Nanos kStopPatience = 100 * kMillisecond;
constexpr int kInterruptStop = SIGTRAP | (PTRACE_EVENT_STOP << 8);
constexpr int kSystemCallStop = SIGTRAP | 0x80;

/// The kernel's results for a call that is to begin again: ERESTARTSYS to ERESTART_RESTARTBLOCK, in linux/errno.h.
constexpr int64_t kFirstRestart = 512, kRestartUnlessHandled = 514, kLastRestart = 516;

constexpr size_t kRedZone = 128;
constexpr size_t kSystemCallSize = 2;
constexpr uint64_t kNoSystemCall = UINT64_MAX;

long trace(__ptrace_request request, pid_t thread, uint64_t address, uint64_t data) {
  return syscall(SYS_ptrace, request, thread, address, data);
}

long trace(__ptrace_request request, pid_t thread, uint64_t address, const void* data) {
  return trace(request, thread, address, reinterpret_cast<uint64_t>(data));
}

template <class Value>
void put(std::string& bytes, size_t at, const Value& value) {
  std::memcpy(&bytes[at], &value, sizeof value);
}

template <class Value>
Value get(const std::string& bytes, size_t at) {
  Value value{};
  std::memcpy(&value, &bytes[at], sizeof value);
  return value;
}

/// The size of an XSAVE area that has these components.
uint32_t xsave_size(uint64_t components) {
  uint32_t size = 576;
  for (unsigned number = 2; number < 63; ++number) {
    std::array<unsigned, 4> leaf{};
    if ((components >> number & 1U) != 0 && __get_cpuid_count(0xD, number, leaf.data(), &leaf[1], &leaf[2], &leaf[3]))
      size = std::max(size, leaf[0] + leaf[1]);
  }
  return size;
}

// ptrace gives the area as XSAVE lays it out. A signal's frame also has the marks of asm/sigcontext.h, without which
// the kernel restores only the SSE registers. It leaves AMX's tiles out for a thread that has never used them, and
// which of the two sizes it holds the last mark against differs between releases.
std::optional<std::string> vector_registers(pid_t thread) {
  constexpr size_t kMarksAt = 464, kInUseAt = 512;
  constexpr uint32_t kFirstMark = 0x4650'5853, kLastMark = 0x4650'5845;
  constexpr uint64_t kTiles = 1U << 18U;
  std::string area(16U << 10U, '\0');
  iovec span{area.data(), area.size()};
  if (trace(PTRACE_GETREGSET, thread, NT_X86_XSTATE, &span) != 0) return std::nullopt;
  uint32_t low = 0, high = 0;
  asm("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  const uint64_t enabled = (uint64_t{high} << 32U) | low;
  const uint64_t kept = enabled & (~kTiles | get<uint64_t>(area, kInUseAt));
  const uint32_t size = xsave_size(kept);
  const uint32_t whole = xsave_size(enabled);
  if (span.iov_len < size || whole + sizeof kLastMark > area.size()) return std::nullopt;
  const struct {
    uint32_t mark, extended_size;
    uint64_t components;
    uint32_t size;
    std::array<uint32_t, 7> padding;
  } marks{kFirstMark, size + uint32_t{sizeof kLastMark}, kept, size, {}};
  put(area, kMarksAt, marks);
  for (const uint32_t end : {size, whole}) put(area, end, kLastMark);
  return area.substr(0, whole + sizeof kLastMark);
}

mcontext_t context_of(const user_regs_struct& from) {
  const uint64_t segments = from.cs | (from.gs << 16U) | (from.fs << 32U) | (from.ss << 48U);
  const std::pair<int, uint64_t> values[] = {
      {REG_R8, from.r8},   {REG_R9, from.r9},   {REG_R10, from.r10},    {REG_R11, from.r11},   {REG_R12, from.r12},
      {REG_R13, from.r13}, {REG_R14, from.r14}, {REG_R15, from.r15},    {REG_RDI, from.rdi},   {REG_RSI, from.rsi},
      {REG_RBP, from.rbp}, {REG_RBX, from.rbx}, {REG_RDX, from.rdx},    {REG_RAX, from.rax},   {REG_RCX, from.rcx},
      {REG_RSP, from.rsp}, {REG_RIP, from.rip}, {REG_EFL, from.eflags}, {REG_CSGSFS, segments}};
  mcontext_t context{};
  for (const auto& [number, value] : values) context.gregs[number] = static_cast<greg_t>(value);
  return context;
}

}  // namespace

BorrowedThread::BorrowedThread(pid_t thread)
    : thread_(thread), is_seized_(trace(PTRACE_SEIZE, thread, 0, PTRACE_O_TRACESYSGOOD) == 0) {
  if (!is_seized_ && errno != ESRCH) throw system_error("ptrace is refused");
  has_stopped_ = is_seized_ && trace(PTRACE_INTERRUPT, thread, 0, uint64_t{0}) == 0 && await_stop() == kInterruptStop &&
                 trace(PTRACE_GETREGS, thread, 0, &registers_) == 0;
  if (has_stopped_) undo_interruption();
}

BorrowedThread::~BorrowedThread() {
  if (is_seized_) trace(PTRACE_DETACH, thread_, 0, static_cast<uint64_t>(pending_signal_));
}

// WNOWAIT leaves a signal with the thread, so it is delivered even if this process is killed now.
std::optional<int> BorrowedThread::await_stop() {
  siginfo_t stop{};
  for (const Nanos deadline = monotonic_ns() + kStopPatience; stop.si_pid == 0; usleep(20)) {
    const int flags = WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL;
    if (waitid(P_PID, static_cast<id_t>(thread_), &stop, flags) != 0 || monotonic_ns() > deadline) return std::nullopt;
  }
  if (trace(PTRACE_GETSIGINFO, thread_, 0, &stop) != 0) return std::nullopt;
  if (stop.si_code == kSystemCallStop || stop.si_code >> 8 == PTRACE_EVENT_STOP) return stop.si_code;
  pending_signal_ = stop.si_signo;
  return std::nullopt;
}

// These fail with EINTR after any stop, where other calls begin again.
void BorrowedThread::undo_interruption() {
  constexpr uint64_t kEpollWait2 = 441;
  constexpr uint64_t kFailing[] = {SYS_epoll_wait, SYS_epoll_pwait, kEpollWait2,  SYS_rt_sigtimedwait, SYS_semop,
                                   SYS_semtimedop, SYS_read,        SYS_recvfrom, SYS_recvmsg,         SYS_accept4};
  if (static_cast<int64_t>(registers_.rax) != -EINTR || std::ranges::count(kFailing, registers_.orig_rax) == 0) return;
  registers_.rax = static_cast<uint64_t>(-kRestartUnlessHandled);
  trace(PTRACE_SETREGS, thread_, 0, &registers_);
}

StackSnapshot BorrowedThread::snapshot() const {
  const user_regs_struct& at = registers_;
  return {.pc = at.rip,
          .sp = at.rsp,
          .registers = {at.rax, at.rdx, at.rcx, at.rbx, at.rsi, at.rdi, at.rbp, at.rsp, at.r8, at.r9, at.r10, at.r11,
                        at.r12, at.r13, at.r14, at.r15, at.rip}};
}

std::optional<Blocked> BorrowedThread::interrupted_call() const {
  const user_regs_struct& at = registers_;
  const int64_t error = -static_cast<int64_t>(at.rax);
  if (at.orig_rax == kNoSystemCall || error < kFirstRestart || error > kLastRestart) return std::nullopt;
  return Blocked{static_cast<long>(at.orig_rax), {at.rdi, at.rsi, at.rdx, at.r10, at.r8, at.r9}, at.rsp, at.rip};
}

bool BorrowedThread::prepare(Address sigreturn) {
  constexpr size_t kVectorsAt = 1024;
  constexpr unsigned long kHasXsaveAndStackSegment = 7;  // UC_FP_XSTATE, UC_SIGCONTEXT_SS and UC_STRICT_RESTORE_SS
  constexpr int kRefusedFlags = SS_DISABLE | 4;          // So the thread keeps its stack for signals.
  const std::optional<std::string> vectors = vector_registers(thread_);
  ucontext_t context{.uc_flags = kHasXsaveAndStackSegment, .uc_stack = {.ss_flags = kRefusedFlags}};
  if (!vectors || trace(PTRACE_GETSIGMASK, thread_, sizeof(uint64_t), &context.uc_sigmask) != 0) return false;

  user_regs_struct resumed = registers_;
  if (interrupted_call()) {
    resumed.rax = resumed.orig_rax;
    resumed.rip -= kSystemCallSize;
  }
  const Address frame = (registers_.rsp - kRedZone - vectors->size() - kVectorsAt) & ~Address{63};
  context.uc_mcontext = context_of(resumed);
  context.uc_mcontext.fpregs = reinterpret_cast<fpregset_t>(frame + kVectorsAt);  // NOLINT(performance-no-int-to-ptr)

  std::string bytes(sizeof sigreturn + kVectorsAt, '\0');
  put(bytes, 0, sigreturn);
  put(bytes, sizeof sigreturn, context);
  bytes += *vectors;
  const iovec from{bytes.data(), bytes.size()};
  const iovec to = RemoteMemory::piece(frame - sizeof sigreturn, bytes.size());
  if (!std::cmp_equal(process_vm_writev(thread_, &from, 1, &to, 1, 0), bytes.size())) return false;
  frame_ = frame;
  return true;
}

// The signals are blocked second, since only a thread that has been diverted will unblock them.
bool BorrowedThread::call_last(Address function, const Arguments& arguments) {
  constexpr uint64_t kDirectionFlag = 1U << 10U;
  constexpr uint64_t kAllButLibcsOwn = ~(uint64_t{3} << 31U);
  user_regs_struct call = registers_;
  std::tie(call.rdi, call.rsi, call.rdx, call.rcx, call.r8, call.r9) = std::tuple_cat(arguments);
  call.rip = function;
  call.rsp = frame_ - sizeof(Address);
  call.rax = 0;
  call.orig_rax = kNoSystemCall;
  call.eflags &= ~kDirectionFlag;
  if (frame_ == 0 || trace(PTRACE_SETREGS, thread_, 0, &call) != 0) return false;
  trace(PTRACE_SETSIGMASK, thread_, sizeof kAllButLibcsOwn, &kAllButLibcsOwn);
  return true;
}

std::optional<int64_t> BorrowedThread::call_wrapper(Address function, long number, const Arguments& arguments) {
  if (!call_last(function, arguments)) return std::nullopt;
  user_regs_struct at{};
  for ([[maybe_unused]] const char* edge : {"entry", "exit"}) {
    if (trace(PTRACE_SYSCALL, thread_, 0, uint64_t{0}) != 0 || await_stop() != kSystemCallStop ||
        trace(PTRACE_GETREGS, thread_, 0, &at) != 0 || !std::cmp_equal(at.orig_rax, number))
      return std::nullopt;
  }
  return static_cast<int64_t>(at.rax);
}

bool BorrowedThread::write(Address address, std::string_view bytes) const {
  for (size_t at = 0; at < bytes.size(); at += sizeof(uint64_t)) {
    uint64_t word = 0;
    bytes.copy(reinterpret_cast<char*>(&word), sizeof word, at);
    if (trace(PTRACE_POKETEXT, thread_, address + at, word) != 0) return false;
  }
  return true;
}

}  // namespace gpuwhy::inject

#endif
