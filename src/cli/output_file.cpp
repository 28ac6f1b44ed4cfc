#include "cli/output_file.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "cli/terminal.hpp"
#include "format/writer.hpp"
#include "model/launcher.hpp"

namespace gpuwhy::cli {
namespace {

namespace fs = std::filesystem;

/// "train" for `python -u train.py`, "server" for `python -m app.server`, otherwise the program's own name.
std::string default_stem(const std::vector<std::string>& command) {
  std::string_view name = base_name(command[0]);
  for (size_t i = command.size(); i-- > 1;) {
    if (command[i].ends_with(".py")) name = base_name(command[i]).substr(0, base_name(command[i]).size() - 3);
    if (command[i - 1] == "-m" && base_name(command[0]).starts_with("python")) {
      name = std::string_view(command[i]).substr(command[i].rfind('.') + 1);
    }
  }
  constexpr size_t kLongestStem = 64;
  return name.empty() || contains(name, "/") ? "run" : std::string(name.substr(0, kLongestStem));
}

std::string as_file_name(std::string text) {
  std::ranges::replace(text, '/', '_');
  return text;
}

std::string expand(const std::string& pattern, const Launch& launch) {
  std::string path;
  for (size_t at = 0; at < pattern.size(); ++at) {
    if (pattern[at] != '%') {
      path += pattern[at];
      continue;
    }
    switch (pattern[++at]) {
      case '%': path += '%'; break;
      case 'j': path += launch.job.empty() ? "nojob" : as_file_name(launch.job); break;
      case 'h': path += as_file_name(host_name()); break;
      case 'r': path += std::to_string(std::max(launch.rank, 0)); break;
      case 'p': path += std::to_string(getpid()); break;
      default:
        const size_t close = pattern.find('}', at);
        if (pattern.compare(at, 2, "q{") != 0 || close == std::string::npos) {
          throw Error("in -o " + pattern +
                      ", a % must begin %j (job), %h (host), %r (rank), %p (PID), %q{VARIABLE} or %%");
        }
        const std::string name = pattern.substr(at + 2, close - at - 2);
        if (environment(name.c_str()).empty()) throw Error("-o " + pattern + " needs " + name + ", which is not set");
        path += environment(name.c_str());
        at = close;
    }
  }
  return path;
}

OutputFile create_default(std::string stem, const Launch& launch) {
  if (launch.rank >= 0)
    stem += fmt::format("{}{}-rank{}", launch.job.empty() ? "" : "-", as_file_name(launch.job), launch.rank);
  auto file = create_numbered(stem + ".gpuwhy", 0666);
  // A program that runs in a read-only folder is recorded all the same.
  if (!file) file = create_temporary(stem + ".gpuwhy");
  if (!file) throw system_error("cannot create a recording here or in /tmp; name one with -o");
  return {std::move(file->fd), file->path};
}

}  // namespace

OutputFile create_output(const std::optional<std::string>& pattern, const std::vector<std::string>& command,
                         bool overwrite) {
  const Launch launch = read_launch(environment);
  if (!pattern) return create_default(default_stem(command), launch);
  if (pattern->empty() || *pattern == "-") throw Error("-o needs the name of a file: standard output is the program's");
  const std::string path = expand(*pattern, launch);
  const bool unattended = path != *pattern || launch.rank >= 0 || !launch.job.empty();

  if (Fd old = overwrite ? open_for_writing(path) : Fd()) {
    if (!unattended) claim_or_throw(old, path);
    if (claim(old)) return {std::move(old), path, true};
  }
  if (!unattended) return {format::create_file(path, overwrite), path};

  std::error_code ignored;  // Other ranks make the same folders, and a real failure shows below.
  if (fs::is_directory(path, ignored) || path.ends_with('/')) throw system_error("cannot create " + path, EISDIR);
  fs::create_directories(fs::path(path).parent_path(), ignored);
  if (auto file = create_numbered(path, 0666)) return {std::move(file->fd), file->path};
  throw system_error("cannot create " + path);
}

std::string final_path(const RecordingFile& file, const std::string& asked) {
  std::error_code ignored;
  if (fs::equivalent(asked, file.path(), ignored) || !fs::is_regular_file(file.path(), ignored)) return asked;
  say(asked + " was moved or removed during the run. The recording is in " + file.path());
  return file.path();
}

}  // namespace gpuwhy::cli
