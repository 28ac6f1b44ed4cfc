#include "cli/package_command.hpp"

#include <unistd.h>

#include <filesystem>

#include "base/error.hpp"
#include "base/text.hpp"
#include "record/recorder.hpp"

namespace gpuwhy::cli {

void become_package_command(const std::string& name, std::vector<std::string> arguments) {
  const std::string command = "gpuwhy-" + name;
  // A wheel's `gpuwhy` is a launcher among its other commands, and passes its own path on as this program's name.
  std::vector<std::string> paths{installed_path("bin/" + command), command};
  if (contains(program_invocation_name, "/")) {
    std::error_code ignored;
    paths.insert(paths.begin(), std::filesystem::canonical(program_invocation_name, ignored).replace_filename(command));
  }
  std::vector<char*> words{nullptr};
  for (std::string& argument : arguments) words.push_back(argument.data());
  words.push_back(nullptr);
  for (std::string& path : paths) {
    words.front() = path.data();
    execvp(path.c_str(), words.data());
    if (errno != ENOENT) throw system_error("cannot run " + path);
  }
  throw Error("this needs " + command + ", which comes with the Python package: pip install 'gpuwhy[fleet]'");
}

}  // namespace gpuwhy::cli
