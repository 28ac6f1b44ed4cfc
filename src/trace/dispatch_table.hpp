// Each function that libcuda exports is a stub, which calls through one slot of a table in its writable data. Every
// caller goes through that slot, however it came by the function, so one pointer puts a hook in front of all of them.
//
// NVIDIA does not document the table. Its stubs are recognised by their machine code, and where they do not look as
// expected, there are no hooks.
#pragma once

#include <cstdint>

#include "trace/library.hpp"

namespace gpuwhy::trace {

/// The slot that the stub at `function` calls through, or null.
uintptr_t* dispatch_slot(const Library& driver, uintptr_t function);

/// Where the driver keeps the function of `cupti` that gets all its callbacks. Null where CUPTI has never started, or
/// the driver's data is not recognised.
uintptr_t* callback_slot(const Library& driver, const Library& cupti);

}  // namespace gpuwhy::trace
