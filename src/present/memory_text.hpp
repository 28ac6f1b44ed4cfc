#pragma once

#include "analyze/diagnosis.hpp"

namespace gpuwhy {

/// The peak, what it is made of, and the batch that would fit. Empty where nothing is known.
std::string memory_sentences(const Recording& recording, const ProcessReport& report);

/// Where the framework's own count of the peak is known.
Reading framework_peak(const Recording& recording, const ProcessReport& report);

/// The largest holders of the peak, under a heading. Empty where there are none.
std::vector<std::vector<std::string>> holders_table(const Recording& recording, const ProcessReport& report);

}  // namespace gpuwhy
