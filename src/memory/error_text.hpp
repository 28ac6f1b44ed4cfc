#pragma once

#include <string_view>

#include "model/types.hpp"

namespace gpuwhy {

/// The size in an allocator's error: "Tried to allocate 2.00 GiB", "trying to allocate 9.99GiB" or "allocating 1,024
/// bytes".
Reading requested_in(std::string_view error);

}  // namespace gpuwhy
