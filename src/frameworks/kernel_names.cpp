#include "frameworks/kernel_names.hpp"

#include <cctype>

#include "base/text.hpp"
#include "frameworks/framework.hpp"

namespace gpuwhy {
namespace {

/// A demangled function's own name, with no scope and no template arguments.
std::string unscoped_name(std::string_view demangled) {
  std::string name = bare_function_name(demangled);
  if (const size_t scope = name.rfind("::"); scope != std::string::npos) name.erase(0, scope + 2);
  return name;
}

/// In a framework's generic kernel, the template argument that names the operation.
std::string functor_in(std::string_view name) {
  for (const std::string_view word : split(name.substr(std::min(name.find('<'), name.size())), "<>():,& *")) {
    const bool telling = contains_any(word, {"unctor", "_kernel", "Ops", "cutlass_", "launch_"});
    if (telling && !is_generic_functor(word)) return std::string(word);
  }
  return {};
}

/// A name's words in lower case, each between spaces: " two shot all reduce 2 " from "twoShot::AllReduce_2".
std::string words_of(std::string_view name) {
  std::string words = " ";
  unsigned char before = ' ';
  for (const unsigned char c : name) {
    const bool parts = std::isalnum(c) == 0 || (std::isupper(c) != 0 && std::islower(before) != 0) ||
                       (std::isdigit(c) != 0) != (std::isdigit(before) != 0);
    if (parts && words.back() != ' ') words += ' ';
    if (std::isalnum(c) != 0) words += static_cast<char>(std::tolower(c));
    before = c;
  }
  return words + ' ';
}

bool is_generated_fusion(std::string_view name) {
  return is_generated(name, Generated::fusion) && !contains(name, "(");
}

// The next three take a name in lower case.

/// A kernel that only prepares or finishes a product. `function` has no scope and no template arguments.
bool is_helper(std::string_view function) {
  return contains_any(function, {"convert", "splitkreduce", "split_k_kernel", "reduction", "offsets", "bn_stats_kernel",
                                 "bn_apply_kernel", "combine", "dot_do_o", "biaskernel", "reorder"});
}

bool is_on_tensor_cores(std::string_view name) {
  // The instructions, by their names and by their shapes.
  const bool instruction = contains_any(
      name, {"tensorop", "wmma", "hmma", "imma", "gmma", "dmma", "_mma_", "tf32", "_tensor", "warpgroupsize", "s884",
             "h884", "i8816", "i8832", "s1688", "h1688", "s16816", "h16816", "i16832"});
  if (instruction && contains_any(name, {"gemm", "cudnn", "cutlass", "xmma", "fprop", "dgrad", "wgrad"}) &&
      !contains(name, "fbgemm_gpu::"))
    return true;
  // Libraries whose products have no other form.
  return contains_any(
      name, {"nvjet", "marlin<", "machete", "deep_gemm::sm", "flash_fwd", "flash_bwd", "flashattnfwd", "flashattnbwd",
             "fmha", "prefillwithpagedkvcache", "prefillwithraggedkvcache", "prefillwithkvcache"});
}

/// Whether it names a type of element other than float. A library's "s" in "sgemm" is only the type of its sums.
bool has_other_type(std::string_view name) {
  return contains_any(name, {"half", "fp16", "f16", "bfloat16", "hgemm", "hcudnn", "double", "f64", "dgemm", "zgemm",
                             "int8", "ci8", "i8i8", "igemm", "icudnn", "signed char"});
}

}  // namespace

MatrixUse matrix_use(std::string_view kernel) {
  const std::string name = lower_case(demangle(kernel));
  const std::string function = unscoped_name(name);
  // A product with a vector, and a convolution of single channels, are bound by memory.
  if (is_generated_fusion(name) || is_helper(function) || contains_any(name, {"gemv", "depthwise", "::reducesplitk<"}))
    return MatrixUse::none;
  if (is_generated(name, Generated::product)) return MatrixUse::triton;
  if (is_on_tensor_cores(name)) return MatrixUse::tensor_cores;
  if (has_other_type(name)) return MatrixUse::none;
  if (contains_any(name, {"_ffma", "simt", "sgemm", "scudnn", "gemm_cf32", "f32f32_f32f32", "winograd_nonfused",
                          "grad_alg0_engine", "dgrad_engine"})) {
    return MatrixUse::plain_fp32;
  }
  return contains_any(function, {"gemm", "matmul", "matrixmul", "conv2d", "convolve"}) ? MatrixUse::unclear
                                                                                       : MatrixUse::none;
}

bool is_collective(std::string_view kernel) {
  const std::string name = demangle(kernel);
  const std::string function = bare_function_name(name);
  const std::string words = words_of(function);
  if (starts_with_any(function, {"nccl", "rccl", "msccl"})) return true;
  // A product that is fused with its collective computes, and DeepEP works out its layout alone.
  if (is_generated_fusion(name) || is_generated(name, Generated::product) ||
      contains_any(words, {"gemm ", " matmul ", " layout "}))
    return false;
  // The libraries that do nothing else. MSCCL++'s and NVSHMEM's kernels can have any name, but take their types.
  if (contains_any(name, {"deep_ep::", "mscclpp::", "nvshmem", "rocshmem", "symmetric_memory::", "userbuffers_"}))
    return true;
  // NVSHMEM's barriers and collectives end in "on_stream_kernel". The rest name what they do, as vLLM's and SGLang's
  // "cross_device_reduce", TensorRT-LLM's and FlashInfer's "allreduce_fusion_kernel" and PyTorch's "all_reduce_kernel".
  return contains_any(
      words, {" on stream kernel ", " cross device reduce ", " quickreduce ", " all reduce ", " allreduce ",
              " all gather ", " allgather ", " reduce scatter ", " reducescatter ", " all to all ", " alltoall ",
              " alltoallv ", " all 2 all ", " moe a 2 ", " multi gpu barrier "});
}

std::string function_name_of(std::string_view symbol) { return unscoped_name(demangle(symbol)); }

std::string short_kernel_name(std::string_view symbol) {
  const std::string name = demangle(symbol);
  const std::string bare = unscoped_name(name);
  const std::string functor = functor_in(name);
  return functor.empty() ? bare : bare + "<" + functor + ">";
}

std::string kernel_label(std::string_view symbol, size_t width) {
  return shorten(printable(short_kernel_name(symbol)), width);
}

}  // namespace gpuwhy
