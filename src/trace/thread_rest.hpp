// Waiting for threads that the gate cannot see.
#pragma once

#include <cstdint>
#include <vector>

namespace gpuwhy::trace {

/// Returns once each of `threads` but the caller has been seen blocked, or after `patience`.
void await_rest(std::vector<uint32_t> threads, int64_t patience);

/// With the gate closed, waits until no thread can be inside CUPTI. False where that is not certain after `patience`.
///
/// A thread also runs CUPTI's code before the gate, in the callbacks of the runtime API. Finalizing
/// frees that thread's state without waiting. Those visits take microseconds, unless the thread is preempted in one.
/// `callers` are the threads that are known to use CUDA, in any order.
bool await_nobody_in_cupti(std::vector<uint32_t> callers, int64_t patience);

}  // namespace gpuwhy::trace
