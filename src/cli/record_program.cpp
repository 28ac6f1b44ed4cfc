#include "cli/record_program.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "analyze/diagnosis.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "cli/terminal.hpp"
#include "cli/verdict.hpp"
#include "format/writer.hpp"
#include "present/text.hpp"
#include "record/child.hpp"

namespace gpuwhy::cli {
namespace {

struct Output {
  Fd fd;
  std::string path;
  bool existed = false;
};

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

Output create_default(const std::string& stem) {
  // A program that runs in a read-only folder is recorded all the same.
  for (const std::string& folder : {std::string(), environment("TMPDIR") + "/", std::string("/tmp/")}) {
    for (int number = 1; folder != "/"; ++number) {
      std::string path = folder + stem + (number > 1 ? fmt::format("-{}", number) : "") + ".gpuwhy";
      Fd fd(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, folder.empty() ? 0666 : 0600));
      if (fd) return {std::move(fd), std::move(path)};
      if (errno != EEXIST) break;
    }
  }
  throw system_error("cannot create a recording here or in /tmp; name one with -o");
}

Output create_output(const ProgramRecording& request) {
  if (!request.output) return create_default(default_stem(request.command));
  // It is emptied only once the program has started, so that a mistyped command costs no recording.
  if (Fd old{request.overwrite ? open(request.output->c_str(), O_WRONLY | O_CLOEXEC) : -1}) {
    return {std::move(old), *request.output, true};
  }
  return {format::create_file(*request.output, request.overwrite), *request.output};
}

void say(const std::string& sentence) { write_all(STDERR_FILENO, "gpuwhy: " + printable(sentence) + "\n"); }

void record(Recorder& recorder, Child& child, const std::string& path) {
  recorder.start(child.pid());
  bool ended = false;
  while (!ended && recorder.record_until_readable(child.fd())) ended = child.handle_signals();
  const std::string failure = recorder.finish(ended ? child.ending() : "went on after the recording", ended);
  if (!failure.empty()) say("writing " + path + " failed, so it stops early: " + failure);
}

}  // namespace

TraceMode parse_trace_mode(const std::string& name) {
  if (name == "auto") return TraceMode::automatic;
  if (name == "full") return TraceMode::full;
  if (name == "off") return TraceMode::off;
  throw Error("'" + name + "' is not one of auto, full and off");
}

int record_program(const ProgramRecording& request, const std::function<void(const std::string&)>& present) {
  Output output = create_output(request);
  const int output_fd = output.fd.get();
  std::optional<Recorder> recorder(std::in_place, std::move(output.fd), request.options);
  std::optional<Child> child;
  try {
    child.emplace(request.command, recorder->tracer_environment());
  } catch (const Error&) {
    if (!output.existed) unlink(output.path.c_str());
    throw;
  }

  try {
    if (output.existed && ftruncate(output_fd, 0) != 0 && errno != EINVAL)
      throw system_error("cannot empty " + output.path);
    record(*recorder, *child, output.path);
    recorder.reset();
    if (std::filesystem::is_regular_file(output.path)) present(output.path);
  } catch (const std::exception& error) {
    say(error.what());
  }
  recorder.reset();
  child->wait();
  return child->exit_like_program();
}

void print_verdict(const std::string& path) {
  const auto [recording, diagnosis] = diagnose_file(path, {});
  const std::string size = format_bytes(static_cast<double>(std::filesystem::file_size(path)));
  write_all(STDERR_FILENO,
            "\n" + text_report(recording, diagnosis, style_for(STDERR_FILENO), Detail::verdict) +
                printable(fmt::format("Recorded to {} ({}, {}). Timeline: gpuwhy report {} --html", path, size,
                                      diagnosis.losses.empty() ? "nothing lost" : "with losses", path)) +
                "\n");
}

}  // namespace gpuwhy::cli
