// What CUDA's and NVTX's own labels mean, for whoever fills a recording.
#pragma once

#include <string>
#include <string_view>

#include "model/events.hpp"

namespace gpuwhy {

/// "GPU-0457dcbe-d8c5-...", as nvidia-smi writes it. Empty unless these are 16 bytes, and not all zero.
std::string uuid_text(std::string_view bytes);

/// Ranges in the NVTX domains `gpuwhy.step` and `gpuwhy.epoch` mark steps and epochs.
RangeKind range_kind_in(std::string_view domain);

}  // namespace gpuwhy
