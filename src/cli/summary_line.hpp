// How a recording's summary travels between the processes of `gpuwhy fleet`.
#pragma once

#include "analyze/job/summary.hpp"

namespace gpuwhy::cli {

/// One line, which only the same version of gpuwhy can read back.
std::string encode_summary(const job::Summary& summary);

/// Throws `Error`.
job::Summary decode_summary(std::string_view line);

}  // namespace gpuwhy::cli
