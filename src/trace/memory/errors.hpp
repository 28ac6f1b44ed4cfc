#pragma once

namespace gpuwhy::trace {

/// Has the tracer hear of each error about memory that PyTorch, JAX or CuPy raises in Python, caught or not.
///
/// Only these tell that a program has run out. A failed call of the driver does not, since an allocator then empties
/// its cache and tries again; cuDNN settles for a smaller workspace; and a pool can be full with no call at all.
void install_error_hooks();

}  // namespace gpuwhy::trace
