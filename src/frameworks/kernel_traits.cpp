#include "base/text.hpp"
#include "frameworks/framework.hpp"
#include "frameworks/kernel_names.hpp"

namespace gpuwhy {
namespace {

/// NVIDIA's libraries, and the words that any kernel of a kind is likely to have in its name.
constexpr KernelRule kCommonKernels[] = {{WorkKind::copy, "nchwtonhwc"},
                                         {WorkKind::copy, "nhwctonchw"},
                                         {WorkKind::copy, "tensortransform"},
                                         {WorkKind::copy, "addpadding"},
                                         {WorkKind::attention, "flash"},
                                         {WorkKind::attention, "fmha"},
                                         {WorkKind::attention, "sdpa"},
                                         {WorkKind::attention, "attention"},
                                         {WorkKind::attention, "attn"},
                                         {WorkKind::attention, "kvcache"},
                                         {WorkKind::convolution, "fprop"},
                                         {WorkKind::convolution, "dgrad"},
                                         {WorkKind::convolution, "wgrad"},
                                         {WorkKind::convolution, "winograd"},
                                         {WorkKind::convolution, "conv2d"},
                                         {WorkKind::convolution, "conv3d"},
                                         {WorkKind::convolution, "convol"},
                                         {WorkKind::convolution, "depthwise"},
                                         {WorkKind::convolution, "scudnn"},
                                         {WorkKind::product, "gemm"},
                                         {WorkKind::product, "gemv"},
                                         {WorkKind::product, "nvjet"},
                                         {WorkKind::product, "matmul"},
                                         {WorkKind::product, "splitkreduce"},
                                         {WorkKind::normalization, "bn_fw"},
                                         {WorkKind::normalization, "bn_bw"},
                                         {WorkKind::normalization, "batchnorm"},
                                         {WorkKind::normalization, "_norm"},
                                         {WorkKind::normalization, "layernorm"},
                                         {WorkKind::normalization, "rmsnorm"},
                                         {WorkKind::normalization, "groupnorm"},
                                         {WorkKind::softmax, "softmax"},
                                         {WorkKind::fft, "fft"},
                                         {WorkKind::reduction, "reduce"},
                                         {WorkKind::copy, "transpose"}};

template <class Rules>
WorkKind first_fit(const Rules& rules, std::string_view name) {
  const auto rule = std::ranges::find_if(rules, [&](const KernelRule& each) { return has_part(name, each.part); });
  return rule != std::end(rules) ? rule->kind : WorkKind::other;
}

WorkKind kind_in(const std::string& name, MatrixUse use) {
  for (const Framework& framework : frameworks()) {
    if (const WorkKind kind = first_fit(framework.kernels, name); kind != WorkKind::other) return kind;
  }
  // CUTLASS's kernels have their whole name in a template argument.
  const WorkKind kind = first_fit(kCommonKernels, contains(name, "cutlass") ? name : bare_function_name(name));
  return use != MatrixUse::none && !multiplies_matrices(kind) ? WorkKind::product : kind;
}

size_t first_place(std::string_view name, std::initializer_list<std::string_view> parts) {
  size_t first = std::string_view::npos;
  for (const std::string_view part : parts) first = std::min(first, name.find(part));
  return first;
}

/// The type that is named first is that of the data. Later ones are those of sums and scalars.
std::string_view type_in(std::string_view name) {
  const std::pair<size_t, std::string_view> places[] = {
      {std::string_view::npos - 1, ""},
      {first_place(name, {"double", "float64", "complex128", "f64", "dgemm", "zgemm", "d884", "z884"}), "f64"},
      {first_place(name, {"half", "bfloat16", "float16", "f16", "fp16", "hgemm"}), "f16"},
      {first_place(name, {"float32", "complex64", "f32", "sgemm", "<float", " float", "(float"}), "f32"}};
  return std::ranges::min(places).second;
}

}  // namespace

KernelTraits traits_of(std::string_view kernel) {
  if (is_collective(kernel)) return {WorkKind::collective};
  const std::string name = lower_case(demangle(kernel));
  KernelTraits traits{.use = matrix_use(kernel), .type = type_in(name)};
  traits.kind = kind_in(name, traits.use);
  traits.transposes = contains_any(name, {"nchwtonhwc", "nhwctonchw"});
  traits.channels_first = !traits.transposes && !multiplies_matrices(traits.kind) &&
                          contains_any(name, {"nchw", "_1c11_"}) && !contains(name, "nhwc");
  traits.unaligned = traits.use == MatrixUse::tensor_cores && traits.kind == WorkKind::product &&
                     traits.type != "f64" && contains_any(name, {"_align1>", "_align2>"});
  traits.log_softmax = contains(name, "logsoftmax");
  for (const Framework& framework : frameworks()) {
    if (framework.mark_kernel != nullptr) framework.mark_kernel(name, traits);
  }
  return traits;
}

}  // namespace gpuwhy
