// torch.profiler's JSON traces, from the autograd profiler's and Kineto's first to today's.
#pragma once

#include <memory>

#include "import/chrome_json.hpp"

namespace gpuwhy {

std::unique_ptr<chrome::Importer> make_torch_importer();

}  // namespace gpuwhy
