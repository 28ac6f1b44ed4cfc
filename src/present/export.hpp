// The formats of `gpuwhy export --to`, whose choices and help follow from this list. Times count from the recording's
// start.
#pragma once

#include "analyze/diagnosis.hpp"
#include "present/output.hpp"

namespace gpuwhy {

struct ExportInput {
  const Recording& recording;
  const Diagnosis& diagnosis;
  std::string_view table;  ///< One of `csv_tables`, for CSV.
};

struct Exporter {
  std::string_view name;
  void (*write)(const ExportInput&, Output&) = nullptr;
  std::string_view not_for_terminal;  ///< The refusal to write a binary format there.
};

// clang-format off
#define GPUWHY_EXPORTERS(EXPORTER) \
  EXPORTER(kPerfettoExporter) \
  EXPORTER(kChromeExporter) \
  EXPORTER(kCsvExporter)
// clang-format on

#define GPUWHY_DECLARE(name) extern const Exporter name;
GPUWHY_EXPORTERS(GPUWHY_DECLARE)
#undef GPUWHY_DECLARE

#define GPUWHY_ADDRESS(name) &(name),
inline constexpr const Exporter* kExporters[] = {GPUWHY_EXPORTERS(GPUWHY_ADDRESS)};
#undef GPUWHY_ADDRESS

std::vector<std::string> csv_tables();

}  // namespace gpuwhy
