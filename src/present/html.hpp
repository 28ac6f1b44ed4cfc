#pragma once

#include <string>

#include "analyze/diagnosis.hpp"

namespace gpuwhy {

/// One whole page, which needs no other file and no network. It also works as the `srcdoc` of an iframe.
std::string html_report(const Recording& recording, const Diagnosis& diagnosis);

}  // namespace gpuwhy
