// Loads a library into a running process, with no more right than a debugger has.
//
// One thread is borrowed, for well under a millisecond, and only to start another. The new thread calls `dlopen`, so it
// waits for the loader's and the allocator's locks as any thread of the program's would, and holds none of those up.
#pragma once

#include <sys/types.h>

#include <stop_token>
#include <string>

namespace gpuwhy::inject {

struct LibraryCall {
  std::string library;   ///< Its path, as the process sees it.
  std::string function;  ///< It takes the argument as a C string.
  std::string argument;
};

/// Returns once the process is about to start a thread that makes the call. Throws `Error`, with a clause that says why
/// not, and the process is then as it was.
void start_thread_in(pid_t pid, const LibraryCall& call, const std::stop_token& stop);

}  // namespace gpuwhy::inject
