#include "cli/html_file.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "cli/terminal.hpp"
#include "cli/verdict.hpp"
#include "format/writer.hpp"
#include "present/html.hpp"

namespace gpuwhy::cli {
namespace {

namespace fs = std::filesystem;

/// "runs/train.html" for "runs/train.gpuwhy" and for "runs/train.json.gz"; "report.html" for a pipe.
std::string beside(fs::path input) {
  std::error_code ignored;
  if (!fs::is_regular_file(input, ignored) || starts_with_any(input.native(), {"/dev/stdin", "/dev/fd/", "/proc/"}))
    return "report.html";
  if (input.extension() == ".gz") input.replace_extension();
  return input.replace_extension(".html");
}

std::string html_path(const std::string& input, const std::string& asked) {
  std::string path = asked.empty() ? beside(input) : asked;
  if (std::error_code ignored; path != "-" && fs::is_regular_file(path, ignored)) {
    const MappedFile old(path);
    if (!old.bytes().empty() && !is_html_report(old.bytes()))
      throw Error(path + " exists, and is not one of gpuwhy's pages: name another file after --html");
  }
  return path;
}

}  // namespace

void write_html(const std::string& input, const std::string& out, const Part& part, const Loader& loader) {
  const std::string path = html_path(input, out);
  const auto [whole, excerpts] = diagnose_for_timeline(input, part, loader);
  const std::string page = html_report(whole.recording, whole.diagnosis, {.excerpts = excerpts});
  if (path == "-") return print(page);
  if (!write_all(format::create_file(path, true).get(), page)) throw system_error("cannot write " + path);
  const std::string size = format_bytes(static_cast<double>(page.size()));
  write_all(STDERR_FILENO, printable(fmt::format("Wrote {} ({}). Open it in a browser.", path, size)) + "\n");
}

}  // namespace gpuwhy::cli
