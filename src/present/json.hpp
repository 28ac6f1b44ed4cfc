#pragma once

#include <string>

#include "analyze/diagnosis.hpp"

namespace gpuwhy {

namespace job {
struct Summary;
}

/// The object that docs/json.md describes. A recording that was read in stretches needs its `summary`.
std::string json_report(const Recording& recording, const Diagnosis& diagnosis, const job::Summary* summary = nullptr);

}  // namespace gpuwhy
