#pragma once

#include "analyze/comparison.hpp"
#include "present/text.hpp"

namespace gpuwhy {

std::string text_diff(const Diagnosed& before, const Diagnosed& after, const Comparison& comparison, TextStyle style,
                      Detail detail);
std::string json_diff(const Diagnosed& before, const Diagnosed& after, const Comparison& comparison);

}  // namespace gpuwhy
