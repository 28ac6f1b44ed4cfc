// The formats that gpuwhy reads. The errors that list them, and the search of a folder, follow from this list.
#pragma once

#include "import/source.hpp"

namespace gpuwhy {

namespace chrome {
class Dialect;
}

struct Importer {
  std::string_view kind;       ///< "a trace". Empty where another importer speaks for this one.
  std::string_view tool;       ///< That writes it, unless `kind` says so.
  std::string_view extension;  ///< That a folder is searched for, if any. A file is recognised by its content alone.
  std::string_view database;   ///< If it is an SQLite file, whose: "nvprof's".
  bool (*recognises)(Source&) = nullptr;
  Opened (*read)(Source&) = nullptr;                        ///< Need not sort. Throws `Error`.
  std::unique_ptr<chrome::Dialect> (*dialect)() = nullptr;  ///< Set by `chrome_importer`.
};

// The first that recognises a file reads it.
// clang-format off
#define GPUWHY_IMPORTERS(IMPORTER) \
  IMPORTER(kRecordingImporter) \
  IMPORTER(kTorchImporter) \
  IMPORTER(kJaxImporter) \
  IMPORTER(kTorchSnapshotImporter) \
  IMPORTER(kNsysExportImporter) \
  IMPORTER(kNsysReportImporter) \
  IMPORTER(kNvprofImporter) \
  IMPORTER(kSmiTableImporter) \
  IMPORTER(kSmiRowsImporter)
// clang-format on

#define GPUWHY_DECLARE(name) extern const Importer name;
GPUWHY_IMPORTERS(GPUWHY_DECLARE)
#undef GPUWHY_DECLARE

#define GPUWHY_ADDRESS(name) &(name),
inline constexpr const Importer* kImporters[] = {GPUWHY_IMPORTERS(GPUWHY_ADDRESS)};
#undef GPUWHY_ADDRESS

}  // namespace gpuwhy
