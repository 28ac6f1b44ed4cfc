// Makes a recording fit to keep in the repository: make_fixture IN OUT MOST_OPERATIONS [OLD=NEW]...
//
// It keeps the beginning, up to that many operations, replaces text such as paths, and takes out what names the
// machine.
#include <cstdio>
#include <span>
#include <stdexcept>

#include "format/writer.hpp"
#include "import/load.hpp"
#include "model/select.hpp"

namespace {

using namespace gpuwhy;  // NOLINT(google-build-using-namespace)

void replace_text(Recording& recording, std::string_view from, std::string_view to) {
  for (const StringId id : recording.strings.ids()) {
    std::string& text = recording.strings.edit(id);
    for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
      text.replace(at, from.size(), to);
  }
}

void anonymize(Recording& recording) {
  for (const Device& device : recording.devices.rows()) {
    recording.strings.edit(device.host) = "host";
    recording.strings.edit(device.uuid) = "GPU-00000000-0000-0000-0000-00000000000" + std::to_string(device.index);
  }
  for (const Fact& fact : recording.facts) {
    if (recording.text(fact.key) != "kernel") continue;
    std::string& release = recording.strings.edit(fact.value);
    release = release.substr(0, release.find('-'));
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 4) throw std::invalid_argument("usage: make_fixture IN OUT MOST_OPERATIONS [OLD=NEW]...");
  Recording recording = load(argv[1]);
  if (const size_t most = std::stoul(argv[3]); most < recording.operations.size()) {
    const Nanos end = recording.operations[most].start;
    select(recording, {.to = end - recording.origin()});
    std::erase_if(recording.allocations, [&](const Allocation& allocation) { return allocation.time > end; });
    std::erase_if(recording.anchors, [&](const ClockAnchor& anchor) { return anchor.time > end; });
  }
  anonymize(recording);
  for (const std::string_view pair : std::span(argv + 4, argv + argc)) {
    replace_text(recording, pair.substr(0, pair.find('=')), pair.substr(pair.find('=') + 1));
  }
  format::write_file(recording, argv[2], true);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
