// What a GPU's busy time went to, in words.
#pragma once

#include <string>

#include "analyze/diagnosis.hpp"

namespace gpuwhy {

// Each is empty where there is nothing to say.

/// "612 TFLOP/s, 62% of the bfloat16 peak (MFU)."
std::string flops_sentence(const BusyTime& busy);

/// "product 71%, attention 10%, elementwise 8%."
std::string kinds_sentence(const BusyTime& busy);

/// "apply_operator 49%, axpy_kernel 22%.", for a program whose kernels' kinds are unknown.
std::string kernel_names_sentence(const Recording& recording, const DeviceReport& report);

/// "forward 31%, backward 62%, optimizer 7%."
std::string passes_sentence(const BusyTime& busy);

/// "h.*.mlp.c_fc 21%, h.*.mlp.c_proj 20%."
std::string modules_sentence(const BusyTime& busy);

/// "bfloat16 16384×768, 768×3072": the two largest inputs.
std::string operands_of(const OperatorTotal& op);

/// "backward", or "recomputed".
std::string_view pass_of(const OperatorTotal& op);

std::string_view name_of(Arithmetic unit);

}  // namespace gpuwhy
