// What the names of the host's events in a JAX trace mean.
#pragma once

#include <optional>
#include <string_view>

#include "import/host_spans.hpp"

namespace gpuwhy::jax {

/// A span, with no times yet, for a Python call: "$train.py:12 step", or "$time sleep" for a built-in function.
HostSpan python_span(std::string_view name, Recording& recording, Interner& interner);

/// The same for an event of XLA's runtime, if it tells what the thread does.
std::optional<HostSpan> runtime_span(std::string_view name, Recording& recording, Interner& interner);

}  // namespace gpuwhy::jax
