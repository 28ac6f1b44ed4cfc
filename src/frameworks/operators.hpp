// What an operator or a kernel does, in terms that hold for every framework.
#pragma once

#include <string_view>
#include <vector>

#include "model/operands.hpp"
#include "model/types.hpp"

namespace gpuwhy {

enum class WorkKind : uint8_t {
  other,
  product,
  attention,
  convolution,
  normalization,
  softmax,
  reduction,
  elementwise,
  copy,  ///< Within the GPU: casts, transposes and concatenations too.
  indexing,
  fft,
  fused,  ///< Several operators that are no products, in one kernel of a compiler's.
  optimizer,
  collective,
};

constexpr std::string_view name_of(WorkKind kind) {
  constexpr std::string_view kNames[] = {"other",   "product",   "attention",   "convolution", "normalization",
                                         "softmax", "reduction", "elementwise", "copy",        "indexing",
                                         "fft",     "fused",     "optimizer",   "collective"};
  return kNames[static_cast<size_t>(kind)];
}

constexpr bool multiplies_matrices(WorkKind kind) {
  return kind == WorkKind::product || kind == WorkKind::attention || kind == WorkKind::convolution;
}

/// A kernel is of that kind if its name, demangled and in lower case, has that part, in which "*" stands for any text.
/// The first rule that fits counts.
struct KernelRule {
  WorkKind kind{};
  std::string_view part;
};

enum class MatrixUse : uint8_t {
  none,  ///< No product or convolution, or one in a type that TF32 would not speed up.
  tensor_cores,
  triton,      ///< A product that Triton compiled. It uses them, unless it is asked for exact FP32.
  plain_fp32,  ///< A library's FP32 product or convolution that is known not to use them.
  unclear,     ///< One by its name, which does not say how it computes.
};

/// What a kernel's name tells of its work.
struct KernelTraits {
  WorkKind kind{};
  MatrixUse use{};
  std::string_view type;        ///< As in operands.hpp: "f64", "f32", "f16" for any 16-bit float, or empty.
  bool transposes = false;      ///< It only changes the layout of a convolution's tensor.
  bool channels_first = false;  ///< A slower form of an operator, for NCHW tensors.
  bool unaligned = false;       ///< A product on the tensor cores that loads less than 16 bytes at once.
  bool old_attention = false;   ///< Fused attention that was written for earlier GPUs than Ampere.
  bool log_softmax = false;
  bool promotes = false;    ///< It takes both single and double precision.
  bool over_lists = false;  ///< It works on a list of tensors, as few but optimizers do.
};

struct OperatorCall {
  std::string_view name;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;  ///< Empty where a file does not tell.
  WorkKind kernel_kind{};        ///< By the name of its longest kernel.
};

struct OperatorCost {
  WorkKind kind{};    ///< `other` leaves it to the kernels' names.
  Reading flops;      ///< Of products alone, with two for a multiplication and its addition.
  double needed = 1;  ///< What the hardware must do for each of those: half under a causal mask, four if complex.
  Reading bytes;      ///< That it must read and write.
  Operand result;     ///< Of a product.
};

/// Each weight of one filter meets each element of the output; in a transposed convolution, of the input.
inline double convolution_flops(const Operand& met, const Operand& weight) {
  return 2 * met.elements() * weight.elements() / static_cast<double>(std::max<int64_t>(weight.size(0), 1));
}

}  // namespace gpuwhy
