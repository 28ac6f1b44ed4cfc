// Matching the names of CUDA's and CUPTI's functions. That needs no table of ids, which grows with every release.
#pragma once

#include "base/text.hpp"

namespace gpuwhy::trace {

/// "MemAlloc" for "cuMemAlloc_v2", and "LaunchKernel" for "__cudaLaunchKernel_ptsz".
inline std::string_view stem_of(std::string_view name) {
  for (const std::string_view prefix : {"__cuda", "cupti", "cuda", "cu"}) {
    if (name.starts_with(prefix)) return name.substr(prefix.size(), name.find('_', prefix.size()) - prefix.size());
  }
  return {};
}

/// Whether the function takes a null stream for the calling thread's own.
inline bool is_per_thread(std::string_view name) { return contains_any(name, {"_ptsz", "_ptds"}); }

}  // namespace gpuwhy::trace
