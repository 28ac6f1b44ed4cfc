#include "cli/html_file.hpp"

#include <fmt/core.h>
#include <unistd.h>
#include <xxhash.h>

#include <filesystem>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "cli/terminal.hpp"
#include "cli/verdict.hpp"
#include "format/writer.hpp"
#include "present/html.hpp"

namespace gpuwhy::cli {
namespace {

namespace fs = std::filesystem;

bool is_stream(const fs::path& input) {
  std::error_code ignored;
  return !fs::is_regular_file(input, ignored) || starts_with_any(input.native(), {"/dev/stdin", "/dev/fd/", "/proc/"});
}

/// "runs/train.html" for "runs/train.gpuwhy" and for "runs/train.json.gz"; "report.html" for a pipe.
std::string beside(fs::path input) {
  if (is_stream(input)) return "report.html";
  if (input.extension() == ".gz") input.replace_extension();
  return input.replace_extension(".html");
}

/// Tells the input from others. It is relative to the page, so that a folder can be moved, and a hash, so that the page
/// gives away no path.
std::string source_of(const fs::path& input, const fs::path& page) {
  if (is_stream(input) || page == "-") return {};
  const fs::path folder = fs::absolute(page).lexically_normal().parent_path();
  const std::string name = fs::absolute(input).lexically_normal().lexically_relative(folder);
  return fmt::format("{:016x}", XXH3_64bits(name.data(), name.size()));
}

/// The first numbered name that is free, or has the page of this same input.
std::string default_path(const std::string& input) {
  for (int number = 1;; ++number) {
    std::string path = numbered(beside(input), number);
    std::error_code ignored;
    if (!fs::exists(fs::symlink_status(path, ignored))) return path;
    if (!is_stream(input) && fs::is_regular_file(path, ignored) && access(path.c_str(), R_OK) == 0 &&
        is_html_report_of(MappedFile(path).bytes(), source_of(input, path)))
      return path;
  }
}

void check_replaceable(const std::string& path) {
  if (std::error_code ignored; path == "-" || !fs::is_regular_file(path, ignored)) return;
  const MappedFile old(path);
  if (!old.bytes().empty() && !is_html_report(old.bytes()))
    throw Error(path + " exists, and is not one of gpuwhy's pages: name another file after --html");
}

}  // namespace

void write_html(const std::string& input, const std::string& out, const Part& part, const Loader& loader) {
  check_replaceable(out);
  const auto [whole, excerpts] = diagnose_for_timeline(input, part, loader);
  const std::string source = source_of(input, out.empty() ? beside(input) : out);
  const std::string page = html_report(whole.recording, whole.diagnosis, {.excerpts = excerpts, .source = source});
  const std::string path = out.empty() ? default_path(input) : out;
  if (path == "-") return print(page);
  if (!write_all(format::create_file(path, true).get(), page)) throw system_error("cannot write " + path);
  const std::string size = format_bytes(static_cast<double>(page.size()));
  write_all(STDERR_FILENO, printable(fmt::format("Wrote {} ({}). Open it in a browser.", path, size)) + "\n");
}

}  // namespace gpuwhy::cli
