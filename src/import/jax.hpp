// The `trace.json.gz` of JAX's profiler. XLA writes it, and TensorFlow 2's profiler wrote the same.
#pragma once

#include <memory>

#include "import/chrome_json.hpp"

namespace gpuwhy {

std::unique_ptr<chrome::Importer> make_jax_importer();

}  // namespace gpuwhy
