#include "base/text.hpp"
#include "frameworks/framework.hpp"

namespace gpuwhy {
namespace {

/// A ufunc names the types of its inputs and then that of its output.
void mark_cupy_kernel(std::string_view name, KernelTraits& traits) {
  const std::string_view inputs = name.substr(0, name.rfind('_'));
  traits.promotes = traits.kind == WorkKind::elementwise && contains_any(inputs, {"_float64", "_complex128"}) &&
                    contains_any(inputs, {"_float32", "_complex64", "_float16"});
  if (traits.promotes) traits.type = "f64";
}

}  // namespace

Framework cupy() {
  static constexpr FrameRule kFrames[] = {
      {Role::compiling, "cupy/cuda/compiler.py"},
      {Role::driving_gpu, "-packages/cupy"},
      {Role::building, "cupy/cuda/compiler.py", "@(compile_using_nv*|_compile_using_nv*)"},
  };
  // A ufunc is named after its types, with two underscores before them.
  static constexpr KernelRule kKernels[] = {
      {WorkKind::copy, "cupy_copy"},     {WorkKind::copy, "cupy_concatenate"}, {WorkKind::copy, "cupy_roll"},
      {WorkKind::indexing, "cupy_take"}, {WorkKind::indexing, "cupy_scatter"}, {WorkKind::indexing, "cupy_getitem"},
      {WorkKind::reduction, "cupy_sum"}, {WorkKind::reduction, "cupy_mean"},   {WorkKind::reduction, "cupy_var"},
      {WorkKind::reduction, "cupy_arg"}, {WorkKind::elementwise, "cupy_*__"},
  };
  static constexpr Words<Says> kWords[] = {{Says::waits_for_gpu, "asnumpy"}};
  static constexpr Phrase kPhrases[] = {
      {"fuse-kernels", "Put those operations in one function under @cupy.fuse(), or in a cupy.ElementwiseKernel."},
      {"use-single-precision",
       "Cast the float64 or complex128 operand with .astype()[{?products}, and set CUPY_TF32=1]. NumPy and CuPy make "
       "those types unless told otherwise."},
      {"keep-compile-cache", "Keep CUPY_CACHE_DIR from run to run."},
      {"use-graphs", "Fuse the operations with cupy.fuse, or capture the step as a CUDA graph."},
      {"keep-buffers", "Keep CuPy's memory pool on, and take free_all_blocks() out of the loop."},
      {"pin-memory", "Make the host's array with cupyx.empty_pinned(), and reuse it."},
      {"allow-tf32", "Set CUPY_TF32=1, or compute in float16."},
      {"use-half-precision", "Compute in float16."},
      {"allocator", "CuPy"},
      {"memory.reserved",
       "That is reserved by CuPy's pool; cupy.get_default_memory_pool().used_bytes() gives the real need."},
  };
  return {.name = "cupy",
          .package = "/cupy/",
          .allocator = Allocator::caches,
          .frames = kFrames,
          .kernels = kKernels,
          .mark_kernel = mark_cupy_kernel,
          .source_words = kWords,
          .phrases = kPhrases};
}

}  // namespace gpuwhy
