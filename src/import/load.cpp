#include "import/load.hpp"

#include "base/error.hpp"
#include "base/os.hpp"
#include "base/prose.hpp"
#include "format/reader.hpp"
#include "import/importers.hpp"
#include "import/other_formats.hpp"
#include "model/limits.hpp"
#include "model/plausible.hpp"

namespace gpuwhy {
namespace {

bool is_recording(Source& source) { return format::is_recording(source.input.head()); }

Opened read_recording(Source& source) {
  return source.input.is_plain_file() ? format::read(MappedFile(source.input.path()).bytes())
                                      : format::read(source.input.read_all());
}

/// The importers' distinct values of `field`; with `kind`, only of that kind.
std::vector<std::string> values_of(std::string_view Importer::* field, std::string_view kind = {}) {
  std::vector<std::string> values;
  for (const Importer* importer : kImporters) {
    const std::string_view value = importer->*field;
    if (!value.empty() && (kind.empty() || importer->kind == kind) && std::ranges::count(values, value) == 0)
      values.emplace_back(value);
  }
  return values;
}

/// "a gpuwhy recording, a trace of torch.profiler or JAX, ..."
std::string known_formats() {
  std::vector<std::string> kinds = values_of(&Importer::kind);
  for (std::string& kind : kinds) {
    if (const auto tools = values_of(&Importer::tool, kind); !tools.empty()) kind += " of " + listed(tools, " or ");
  }
  return listed(kinds, ", or ");
}

Opened read_any(Source& source) {
  refuse_known_formats(source);
  for (const Importer* importer : kImporters) {
    if (!importer->recognises(source)) continue;
    Opened opened = importer->read(source);
    auto* const log = std::get_if<std::unique_ptr<EventSource>>(&opened);
    Recording& recording = log != nullptr ? (*log)->recording() : std::get<Recording>(opened);
    if (source.damaged()) Source::note_cut(recording);
    check_limits(recording, log != nullptr ? (*log)->extent() : recording.extent());
    forget_impossible(recording);
    recording.sort();
    return opened;
  }
  if (source.database() != nullptr)
    throw Error("it is an SQLite database, but neither " + listed(values_of(&Importer::database), " nor "));
  throw Error("it is not " + known_formats());
}

}  // namespace

const Importer kRecordingImporter{
    .kind = "a gpuwhy recording", .extension = ".gpuwhy", .recognises = is_recording, .read = read_recording};

bool has_known_extension(std::string_view name) {
  if (name.ends_with(".gz")) name.remove_suffix(3);
  return !name.starts_with('.') && std::ranges::any_of(kImporters, [&](const Importer* importer) {
    return !importer->extension.empty() && name.ends_with(importer->extension);
  });
}

std::string known_extensions() { return listed(values_of(&Importer::extension), " or "); }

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
