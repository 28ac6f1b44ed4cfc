// Has a thread of another process make one call and then go on as before, with ptrace. For x86-64.
//
// A debugger restores the thread's registers itself, so the thread is lost if the debugger dies meanwhile. Here they
// are first written to the thread's stack, as the frame that the kernel makes for a signal's handler, and the call
// returns into the C library's `rt_sigreturn`. So from the one ptrace request that diverts the thread, it needs no more
// help: whenever this process is killed, the kernel lets the thread go, and it restores itself.
#pragma once

#include <sys/types.h>
#include <sys/user.h>

#include <array>
#include <optional>
#include <string_view>

#include "record/unwinder.hpp"
#include "sample/waits.hpp"

namespace gpuwhy::inject {

/// Use it in a thread that ends soon afterwards: only that releases one which never came to a stop.
class BorrowedThread {
 public:
  using Arguments = std::array<uint64_t, 6>;

  /// Stops the thread, and no other. Throws `Error` where that is not permitted.
  explicit BorrowedThread(pid_t thread);
  BorrowedThread(const BorrowedThread&) = delete;
  BorrowedThread& operator=(const BorrowedThread&) = delete;
  ~BorrowedThread();

  /// False where it has ended, or is busy with a signal.
  bool has_stopped() const { return has_stopped_; }

  /// Its registers, with none of the stack's bytes.
  StackSnapshot snapshot() const;

  /// The system call that the stop has interrupted, and that will begin again.
  std::optional<Blocked> interrupted_call() const;

  /// What a call may use of the thread's stack.
  static constexpr size_t kStackNeeded = 48U << 10U;

  /// Writes the frame. `sigreturn` is the address of the code that makes that system call.
  bool prepare(Address sigreturn);

  /// A place in the frame for a call's result.
  Address scratch() const { return frame_ + kScratchAt; }

  /// Calls a function that only wraps system call `number`, and stops again with that call's result.
  std::optional<int64_t> call_wrapper(Address function, long number, const Arguments& arguments);

  /// The thread makes this call once it is let go, with the program's signals blocked.
  bool call_last(Address function, const Arguments& arguments);

  /// Also to memory that the process itself cannot write.
  bool write(Address address, std::string_view bytes) const;

 private:
  static constexpr size_t kScratchAt = 512;

  /// The stop's `si_code`; nothing where none came soon, or it was for a signal.
  std::optional<int> await_stop();
  void undo_interruption();

  pid_t thread_;
  bool is_seized_ = false;
  bool has_stopped_ = false;
  int pending_signal_ = 0;
  user_regs_struct registers_{};
  Address frame_ = 0;
};

}  // namespace gpuwhy::inject
