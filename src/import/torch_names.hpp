// What the names that PyTorch gives its ranges and frames mean, in its own traces and as NVTX in other tools'.
#pragma once

#include <string_view>

#include "import/host_spans.hpp"

namespace gpuwhy::torch {

/// "aten::add" from "aten::add, seq = 7, op_id = 9", as `emit_nvtx` writes it. Any other name is left whole.
std::string_view without_nvtx_suffix(std::string_view name);

/// Old versions give operators, annotations and steps one category.
RangeKind range_kind(std::string_view name, RangeKind otherwise);

/// Whether the diagnosis learns something from this range that Python's frames may not tell it.
bool is_telling(std::string_view range);

/// A span, with no times yet, for an operator or annotation.
HostSpan range_span(std::string_view name, RangeKind kind, Language language, Recording& recording, Interner& interner);

/// The same for a Python call: "train.py(12): step", "<built-in function sleep>" or "nn.Module: Linear_0".
HostSpan python_span(std::string_view name, Recording& recording, Interner& interner);

/// An operator's "Call stack": Python calls between semicolons, the innermost first.
StackId python_stack(std::string_view calls, Recording& recording, Interner& interner);

}  // namespace gpuwhy::torch
