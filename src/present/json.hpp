#pragma once

#include <string>

#include "analyze/diagnosis.hpp"

namespace gpuwhy {

/// The object that docs/json.md describes.
std::string json_report(const Recording& recording, const Diagnosis& diagnosis);

}  // namespace gpuwhy
