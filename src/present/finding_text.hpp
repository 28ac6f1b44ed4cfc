#pragma once

#include <optional>
#include <string>

#include "present/page.hpp"

namespace gpuwhy {

/// A finding in words, whether of one recording or of a job.
struct FindingText {
  std::string headline;
  std::optional<double> saving;
  std::string place;  ///< Empty where there is none.
  std::string source;
  std::string evidence;
  std::string advice;
};

void put_finding(Page& page, const std::string& label, const FindingText& finding);

/// A note, in short.
std::string note_sentence(const FindingText& note);

}  // namespace gpuwhy
