#pragma once

#include <functional>
#include <string>

#include "model/types.hpp"

namespace gpuwhy::cli {

/// What `ask` returns in a process of its own. A broken driver can crash or hang whoever loads it, and a program that
/// is started later must not inherit CUDA. Throws `Error` if `ask` throws, crashes or takes longer than `timeout`.
/// Call before any thread starts.
std::string ask_in_subprocess(const std::function<std::string()>& ask, Nanos timeout = 60 * kSecond);

}  // namespace gpuwhy::cli
