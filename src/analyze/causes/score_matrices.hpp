#pragma once

#include "analyze/causes/detector.hpp"

namespace gpuwhy::causes {

/// For each of the timeline's work, whether it writes or reads the scores of an attention that is not fused.
///
/// With shapes, those are tensors that a batched product writes, a softmax normalizes, and another batched product
/// reads. With names alone, they are whatever lies between two products, if that is one softmax and elementwise
/// kernels.
const std::vector<bool>& in_score_matrices(const Evidence& evidence);

}  // namespace gpuwhy::causes
