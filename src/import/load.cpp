#include "import/load.hpp"

#include "base/error.hpp"
#include "base/os.hpp"
#include "base/text.hpp"
#include "format/reader.hpp"
#include "import/chrome.hpp"
#include "import/nsys.hpp"
#include "import/nvprof.hpp"
#include "import/smi.hpp"
#include "import/source.hpp"
#include "model/clocks.hpp"
#include "model/limits.hpp"

namespace gpuwhy {
namespace {

bool is_recording(Source& source) { return format::is_recording(source.input.head()); }

Recording read_recording(Source& source) {
  Recording recording = source.input.is_plain_file() ? format::read(MappedFile(source.input.path()).bytes())
                                                     : format::read(source.input.read_all());
  align_clocks(recording);
  return recording;
}

struct Importer {
  bool (*recognises)(Source&);
  Recording (*read)(Source&);  ///< Need not sort.
};

/// The first that recognises a file reads it.
constexpr Importer kImporters[] = {
    {is_recording, read_recording},       {is_nsys_export, read_nsys_export}, {is_nvprof, read_nvprof},
    {is_chrome_trace, read_chrome_trace}, {is_smi_table, read_smi_table},     {is_smi_rows, read_smi_rows},
};

/// What a file is that no importer takes, and what to do about it.
std::string refusal(Source& source) {
  const std::string_view head = source.input.head();
  if (head.empty()) return "it is empty";
  if (source.database() != nullptr) return "it is an SQLite database, but neither Nsight Systems' export nor nvprof's";
  if (head.starts_with("NVIDIA Tegra Profiler Report")) {
    return "it is in Nsight Systems' private format. Export it, and give gpuwhy the .sqlite file: "
           "nsys export --type sqlite " +
           source.input.path();
  }
  if (trim(head).starts_with("<?xml")) {
    return "it is XML, not a trace. A .nvvp file of this kind is a Visual Profiler session: "
           "give gpuwhy the database that `nvprof -o` wrote";
  }
  return "it is not a gpuwhy recording, a torch.profiler trace, a database of Nsight Systems or nvprof, "
         "or an nvidia-smi log";
}

Recording read_any(Source& source) {
  for (const Importer& importer : kImporters) {
    if (!importer.recognises(source)) continue;
    Recording recording = importer.read(source);
    if (source.damaged()) Source::note_cut(recording);
    check_limits(recording, recording.extent());
    recording.sort();
    return recording;
  }
  throw Error(refusal(source));
}

}  // namespace

Recording load(const std::string& path, const LoadOptions& options) {
  Source source(path, options);
  try {
    return read_any(source);
  } catch (const Error& error) {
    throw Error("cannot read " + path + ": " + error.what());
  } catch (const std::bad_alloc&) {
    throw Error("cannot read " + path + ": it does not fit in memory");
  }
}

}  // namespace gpuwhy
