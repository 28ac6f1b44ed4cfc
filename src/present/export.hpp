// A recording and its diagnosis, for other tools. Times count from the recording's start.
#pragma once

#include "analyze/diagnosis.hpp"
#include "present/output.hpp"

namespace gpuwhy {

/// Perfetto's protobuf trace.
void export_perfetto(const Recording& recording, const Diagnosis& diagnosis, Output& output);

/// Chrome's trace event JSON.
void export_chrome(const Recording& recording, const Diagnosis& diagnosis, Output& output);

/// One of `csv_tables`, as RFC 4180 has it but with "\n" after each row.
void export_csv(const Recording& recording, const Diagnosis& diagnosis, std::string_view table, Output& output);
std::vector<std::string> csv_tables();

}  // namespace gpuwhy
