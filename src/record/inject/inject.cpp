#include "record/inject/inject.hpp"

#include "base/error.hpp"

#ifdef __x86_64__

#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <future>
#include <thread>

#include "base/text.hpp"
#include "record/inject/borrowed_thread.hpp"
#include "record/inject/safe_point.hpp"
#include "sample/procfs.hpp"

// The new thread's code. Its argument is a `Table`, which lies before it in one mapping. It ends by jumping to `munmap`
// on that mapping, which then returns in its place.
asm(R"(
  .pushsection .rodata
gpuwhy_visitor_start:
  push %rbx
  mov %rdi, %rbx
  call *0(%rbx)        # pthread_self
  mov %rax, %rdi
  call *8(%rbx)        # pthread_detach
  mov 48(%rbx), %rdi
  mov $2, %esi         # RTLD_NOW
  call *16(%rbx)       # dlopen
  test %rax, %rax
  jz 1f
  mov %rax, %rdi
  mov 56(%rbx), %rsi
  call *24(%rbx)       # dlsym
  test %rax, %rax
  jz 1f
  mov 64(%rbx), %rdi
  call *%rax
1:
  mov %rbx, %rdi
  mov 40(%rbx), %rsi
  mov 32(%rbx), %rax   # munmap
  pop %rbx
  jmp *%rax
gpuwhy_visitor_end:
  .popsection
)");
extern "C" [[gnu::visibility("hidden")]] const char gpuwhy_visitor_start[], gpuwhy_visitor_end[];

namespace gpuwhy::inject {
namespace {

/// For a thread to come to a place where it can be borrowed.
constexpr Nanos kSearchPatience = 2 * kSecond;
constexpr size_t kVisitorBytes = 16U << 10U;

struct Table {
  Address pthread_self, pthread_detach, dlopen, dlsym, munmap, size, library, function, argument;
};

/// The C library's functions in that process.
struct CLibrary {
  explicit CLibrary(pid_t pid);
  Address operator[](const std::string& name) const { return functions.at(name); }

  std::map<std::string, Address> functions;
  Address sigreturn = 0;
};

CLibrary::CLibrary(pid_t pid) {
  using namespace std::string_view_literals;
  constexpr std::string_view kSigreturn = "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05"sv;  // mov $15, %rax; syscall
  const std::vector<std::string_view> names{"pthread_create", "pthread_self", "pthread_detach", "dlopen",
                                            "dlsym",          "mmap",         "munmap"};
  const std::string maps = read_file(proc_path(pid, "maps")).value_or("");
  for (const Module& module : parse_modules(maps)) {
    if (is_c_library(module.path)) functions.merge(find_symbols(proc_path(pid, "root"), module, names));
  }
  for (const Mapping& mapping : parse_mappings(maps)) {
    if (!mapping.has_code || !is_c_library(mapping.path) || sigreturn != 0) continue;
    if (mapping.path.ends_with(" (deleted)"))
      throw Error("its C library has been replaced on the disk since it started");
    std::string code(mapping.end - mapping.start, '\0');
    code.resize(RemoteMemory(pid).read(mapping.start, code.data(), code.size()));
    if (const size_t found = code.find(kSigreturn); found != std::string::npos) sigreturn = mapping.start + found;
  }
  if (functions.size() < names.size() || sigreturn == 0) throw Error("it does not use glibc as a shared library");
}

std::string visitor_at(Address address, const CLibrary& libc, const LibraryCall& call) {
  std::string bytes(sizeof(Table), '\0');
  bytes.append(gpuwhy_visitor_start, gpuwhy_visitor_end);
  const auto add = [&](const std::string& text) {
    bytes += text + '\0';
    return address + bytes.size() - text.size() - 1;
  };
  const Table table{libc["pthread_self"], libc["pthread_detach"], libc["dlopen"],     libc["dlsym"],     libc["munmap"],
                    kVisitorBytes,        add(call.library),      add(call.function), add(call.argument)};
  return bytes.replace(0, sizeof table, reinterpret_cast<const char*>(&table), sizeof table);
}

bool start_from(pid_t id, SafePoints& points, const CLibrary& libc, const LibraryCall& call) {
  BorrowedThread thread(id);
  if (!thread.has_stopped() ||
      !points.is_safe(thread.snapshot(), thread.interrupted_call(), BorrowedThread::kStackNeeded) ||
      !thread.prepare(libc.sigreturn))
    return false;
  const auto mapped = thread.call_wrapper(
      libc["mmap"], SYS_mmap, {0, kVisitorBytes, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, UINT64_MAX, 0});
  if (!mapped) return false;
  if (*mapped < 0) throw system_error("it may not map memory for code", static_cast<int>(-*mapped));
  const auto address = static_cast<Address>(*mapped);
  if (!thread.write(address, visitor_at(address, libc, call))) throw system_error("its memory cannot be written");
  return thread.call_last(libc["pthread_create"], {thread.scratch(), 0, address + sizeof(Table), address});
}

void check_state(pid_t pid) {
  if (const std::string debugger = status_field(pid, "TracerPid"); !debugger.empty() && debugger != "0")
    throw Error("process " + debugger + " is debugging it");
  if (status_field(pid, "State").starts_with('T')) throw Error("it is stopped, and `kill -CONT` would let it go on");
  if (contains(status_field(pid, "x86_Thread_features"), "shstk")) throw Error("it runs with a shadow stack");
}

}  // namespace

// A thread that waits is judged from outside, before it is stopped. Every CUDA process has such threads: the driver's.
// One that runs must be stopped to be judged, and so is the last resort; as is one in a wait that a stop ends.
void start_thread_in(pid_t pid, const LibraryCall& call, const std::stop_token& stop) {
  constexpr int kRoundsOfWaitersOnly = 2;
  check_state(pid);
  const CLibrary libc(pid);
  SafePoints points(pid);
  const Nanos deadline = monotonic_ns() + kSearchPatience;
  for (int round = 0; monotonic_ns() < deadline && !stop.stop_requested(); ++round) {
    std::vector<ThreadId> threads = threads_of(pid);
    std::ranges::stable_partition(threads, [&](ThreadId thread) { return is_drivers_thread(pid, thread); });
    for (const ThreadId thread : threads) {
      const auto wait = parse_blocked(read_file(proc_path(pid, fmt::format("task/{}/syscall", thread))).value_or(""));
      const bool is_last_resort = !wait || wait->number == SYS_epoll_wait || wait->number == SYS_epoll_pwait;
      const bool is_worth_a_stop = (!is_last_resort || round >= kRoundsOfWaitersOnly) &&
                                   (!wait || points.is_safe({wait->pc, wait->sp}, wait, BorrowedThread::kStackNeeded));
      const auto borrow = [&] { return start_from(static_cast<pid_t>(thread), points, libc, call); };
      if (is_worth_a_stop && std::async(std::launch::async, borrow).get()) return;
    }
    if (threads.empty()) throw Error("it has ended");
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  throw Error("none of its threads came to a place where it could safely load the tracer. Another try may find one");
}

}  // namespace gpuwhy::inject

#else

void gpuwhy::inject::start_thread_in(pid_t, const LibraryCall&, const std::stop_token&) {
  throw Error("gpuwhy can load its tracer into a running process only on x86-64");
}

#endif
