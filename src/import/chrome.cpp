#include "import/chrome.hpp"

#include "base/error.hpp"
#include "base/prose.hpp"
#include "base/text.hpp"

namespace gpuwhy {

bool is_chrome_trace(Source& source) {
  return source.database() == nullptr &&
         (chrome::is_json(source.input.head()) || contains(source.input.head(), "\"traceEvents\""));
}

Opened read_chrome_trace(Source& source) {
  if (!chrome::is_json(source.input.head())) {
    throw Error(
        "it holds a trace, but something stands before its JSON. Remove all before the first {, or unpack it "
        "if it is an archive");
  }
  // Only the events tell who wrote a file, and a pipe can be read just once, so every dialect sees them all.
  std::vector<std::unique_ptr<chrome::Dialect>> dialects;
  std::vector<std::string> tools;
  for (const Importer* importer : kImporters) {
    if (importer->dialect == nullptr) continue;
    dialects.push_back(importer->dialect());
    tools.push_back(std::string(importer->tool) + "'s");
  }
  bool any_event = false;
  const chrome::Summary summary = chrome::read_events(source.input, [&](const chrome::Event& event) {
    any_event |= event.phase != 0;
    for (const auto& dialect : dialects) dialect->take(event);
  });
  if (summary.cut) source.mark_cut();
  for (const auto& dialect : dialects) {
    if (dialect->recognised()) return dialect->finish(summary);
  }
  const std::string known = "event of " + listed(tools, " or ");
  if (summary.cut) throw Error("it is JSON that ends or is damaged before any " + known);
  if (!any_event) throw Error("it is JSON, but holds no " + known);
  throw Error("it is a trace in Chrome's format, but holds no " + known +
              ". Open it in Perfetto, or record the program with `gpuwhy run`");
}

}  // namespace gpuwhy
