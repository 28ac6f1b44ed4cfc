// Guards a thread that begins a call of the runtime API during cuptiFinalize. docs/safety.md has the race that is left.
//
// CUPTI gets a callback for that call before it reaches the gate, until midway through finalizing, and then frees
// what the callback uses without waiting for it. Nothing can hold such a thread back. So CUPTI's calls of `free` are
// redirected: the memory is kept until CUPTI next starts, and finalizing waits for late threads before it goes on.
#pragma once

#include <functional>

namespace gpuwhy::trace {

/// `function` is any of that CUPTI's.
void install_finalize_guard(const void* function);

/// Runs `finalize`, and `await_threads` wherever CUPTI may just have switched its callbacks off.
void finalize_guarded(const std::function<void()>& finalize, const std::function<void()>& await_threads);

/// Frees what was kept. No thread may be inside CUPTI.
void free_finalized_memory();

}  // namespace gpuwhy::trace
