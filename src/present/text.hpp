#pragma once

#include <string>

#include "analyze/diagnosis.hpp"
#include "present/style.hpp"

namespace gpuwhy {

enum class Detail : uint8_t {
  verdict,  ///< Where the time went, and the findings.
  screen,   ///< Then as much of the tables as fits one screen.
  all,
};

std::string text_report(const Recording& recording, const Diagnosis& diagnosis, TextStyle style, Detail detail);

}  // namespace gpuwhy
