#include "import/load.hpp"

#include "base/error.hpp"
#include "base/os.hpp"
#include "format/reader.hpp"
#include "import/chrome.hpp"
#include "import/nsys.hpp"
#include "import/nsys_report.hpp"
#include "import/other_formats.hpp"
#include "import/smi.hpp"
#include "import/source.hpp"
#include "model/clocks.hpp"
#include "model/limits.hpp"
#include "model/plausible.hpp"
#include "nvprof/import/nvprof.hpp"

namespace gpuwhy {
namespace {

bool is_recording(Source& source) { return format::is_recording(source.input.head()); }

Recording read_recording(Source& source) {
  Recording recording = source.input.is_plain_file() ? format::read(MappedFile(source.input.path()).bytes())
                                                     : format::read(source.input.read_all());
  align_clocks(recording);
  return recording;
}

template <auto read>
Opened opened_by(Source& source) {
  return read(source);
}

struct Importer {
  bool (*recognises)(Source&);
  Opened (*read)(Source&);  ///< Need not sort.
};

/// The first that recognises a file reads it.
constexpr Importer kImporters[] = {
    {is_recording, opened_by<read_recording>},       {is_nsys_export, opened_by<read_nsys_export>},
    {is_nsys_report, opened_by<read_nsys_report>},   {is_nvprof, opened_by<read_nvprof>},
    {is_chrome_trace, opened_by<read_chrome_trace>}, {is_smi_table, opened_by<read_smi_table>},
    {is_smi_rows, opened_by<read_smi_rows>},
};

Opened read_any(Source& source) {
  refuse_known_formats(source);
  for (const Importer& importer : kImporters) {
    if (!importer.recognises(source)) continue;
    Opened opened = importer.read(source);
    auto* const log = std::get_if<std::unique_ptr<EventSource>>(&opened);
    Recording& recording = log != nullptr ? (*log)->recording() : std::get<Recording>(opened);
    if (source.damaged()) Source::note_cut(recording);
    check_limits(recording, log != nullptr ? (*log)->extent() : recording.extent());
    forget_impossible(recording);
    recording.sort();
    return opened;
  }
  if (source.database() != nullptr)
    throw Error("it is an SQLite database, but neither Nsight Systems' export nor nvprof's");
  throw Error(
      "it is not a gpuwhy recording, a trace of torch.profiler or JAX, a database of Nsight Systems or nvprof, "
      "or an nvidia-smi log");
}

}  // namespace

Opened open_file(const std::string& path, const LoadOptions& options) {
  Source source(path, options);
  try {
    return read_any(source);
  } catch (const Error& error) {
    throw Error("cannot read " + path + ": " + error.what());
  } catch (const std::bad_alloc&) {
    throw Error("cannot read " + path + ": it does not fit in memory");
  }
}

Recording whole(Opened opened) {
  auto* const log = std::get_if<std::unique_ptr<EventSource>>(&opened);
  if (log == nullptr) return std::get<Recording>(std::move(opened));
  (*log)->add_events({-kForever, kForever});
  return std::move((*log)->recording());
}

Recording load(const std::string& path, const LoadOptions& options) { return whole(open_file(path, options)); }

}  // namespace gpuwhy
