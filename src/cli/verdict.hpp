#pragma once

#include <string>

#include "analyze/analyzer.hpp"
#include "analyze/comparison.hpp"
#include "cli/loader.hpp"
#include "model/select.hpp"

namespace gpuwhy::cli {

/// Diagnoses a part of any file, for the text or the JSON report. A long recording is read a stretch at a time, so
/// that the memory stays flat; the result then has no events, and no timeline can be drawn from it.
Diagnosed diagnose_file(const std::string& path, const Part& part, const Loader& loader = {},
                        size_t most_collectives = AnalyzerOptions().most_collectives);

struct DiagnosedInDetail {
  Diagnosed whole;
  bool excerpts = false;  ///< It has the events of only a few stretches, and counts the rest as not traced.
};

/// The same with the events that a timeline needs: all, or of a very long recording those around the findings.
DiagnosedInDetail diagnose_for_timeline(const std::string& path, const Part& part, const Loader& loader);

/// Loads a part of any file. Of a recording, it reads little else.
Recording load_part(const std::string& path, const Part& part, const Loader& loader);

}  // namespace gpuwhy::cli
