#include "cli/package_command.hpp"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>

#include "base/error.hpp"
#include "base/os.hpp"
#include "base/text.hpp"
#include "cli/terminal.hpp"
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
  throw Error("this needs " + command + ", which comes with the Python package: pip install " +
              (name == "try" ? "gpuwhy" : "'gpuwhy[fleet]'"));
}

std::optional<std::string> ask_package_command(const std::string& name, const std::vector<std::string>& arguments) {
  const Fd answer(memfd_create("answer", MFD_CLOEXEC));
  const pid_t pid = answer ? fork() : -1;
  if (pid < 0) throw system_error("cannot start a process");
  if (pid == 0) {
    try {
      dup2(answer.get(), STDOUT_FILENO);
      become_package_command(name, arguments);
    } catch (const Error& error) {
      say(error.what());
    }
    _exit(1);
  }
  waitpid(pid, nullptr, 0);
  std::optional<std::string> text = read_file("/proc/self/fd/" + std::to_string(answer.get()));
  return text == "" ? std::nullopt : text;
}

}  // namespace gpuwhy::cli
