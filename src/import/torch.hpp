// torch.profiler's JSON traces, from the autograd profiler's and Kineto's first to today's.
#pragma once

#include "import/source.hpp"

namespace gpuwhy {

bool is_torch_trace(Source& source);
Recording read_torch_trace(Source& source);

}  // namespace gpuwhy
