#include "frameworks/framework.hpp"
#include "model/names.hpp"

namespace gpuwhy {

Framework jax() {
  static constexpr FrameRule kFrames[] = {
      {Role::compiling, "jax/_src/compiler.py"},
      {Role::compiling, "jax/_src/", "@(trace_to_jaxpr|lower_|_pjit_lower|compile)*"},
      {Role::reading_back, "jax/_src/", "@(_value|block_until_ready|device_get)"},
      {.role = Role::reading_back, .event = is_jax_wait},
      {Role::dispatching, "/jax/_src/"},
      {.role = Role::dispatching, .event = is_jax_dispatch},
  };
  static constexpr Phrase kPhrases[] = {
      {"stabilize-shapes",
       "Pad inputs to a few shapes, and create each jitted function once. JAX_LOG_COMPILES=1 says what is compiled."},
      {"use-graphs", "Put the whole step under one jax.jit, and the loop in lax.scan."},
      {"read-back-less",
       "Keep the value on the GPU and read it once in many steps, or move the loop into lax.while_loop."},
      {"allow-tf32", "Leave jax_default_matmul_precision at its default, or compute in bfloat16."},
      {"use-half-precision", "Compute in jnp.{dtype}."},
      {"memory.reserved",
       "That is reserved: JAX takes most of the card up front. XLA_PYTHON_CLIENT_PREALLOCATE=false shows the real "
       "need."},
      {"annotation", "jax.profiler.TraceAnnotation"},
  };
  return {.name = "jax",
          .package = "/jax/",
          .profiler = "jax.profiler",
          .allocator = Allocator::preallocates,
          .frames = kFrames,
          .phrases = kPhrases};
}

}  // namespace gpuwhy
