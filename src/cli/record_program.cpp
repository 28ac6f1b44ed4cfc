#include "cli/record_program.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include <filesystem>

#include "analyze/diagnosis.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "cli/output_file.hpp"
#include "cli/terminal.hpp"
#include "cli/verdict.hpp"
#include "model/launcher.hpp"
#include "present/text.hpp"
#include "record/child.hpp"
#include "record/command_line.hpp"
#include "record/crash.hpp"
#include "record/journal.hpp"
#include "sample/topology.hpp"

namespace gpuwhy::cli {
namespace {

/// A short program can end before /proc has been read.
void name_program(Journal& journal, const std::string& command) {
  auto entry = journal.open();
  Process& program = entry.recording.processes.edit(entry.recording.processes.ids().front());
  if (program.command == StringId::none) program.command = entry.string(command);
}

/// Gives the finished file's path, which is `path` unless the program has moved or removed it.
std::string record(Recorder& recorder, Child& child, const std::string& command, const std::string& path) {
  recorder.start(child.pid());
  name_program(recorder.journal(), command);
  bool ended = false;
  while (!ended && recorder.record_until_readable(child.fd())) ended = child.handle_signals();
  const std::string failure = recorder.finish(ended ? child.ending() : std::string(kWentOn), ended);
  if (!failure.empty()) say("writing " + path + " failed, so it stops early: " + failure);
  return final_path(recorder.journal().file(), path);
}

void present_aside(Child& child, const std::function<void(const std::string&)>& present, const std::string& path) {
  const bool finished = child.run_in_subprocess([&] {
    try {
      present(path);
    } catch (const std::exception& error) {
      say(error.what());
    }
  });
  // It may be standard error itself that held the verdict up.
  pollfd room{STDERR_FILENO, POLLOUT};
  if (!finished && poll(&room, 1, 0) > 0) say("the verdict was cut short. To get it: gpuwhy report " + path);
}

}  // namespace

TraceMode parse_trace_mode(const std::string& name) {
  if (name == "auto") return TraceMode::automatic;
  if (name == "full") return TraceMode::full;
  if (name == "off") return TraceMode::off;
  throw Error("'" + name + "' is not one of auto, full and off");
}

int record_program(const ProgramRecording& request, const std::function<void(const std::string&)>& present) {
  const std::string command = recorded_command(request.command, getpid(), request.options.keep_arguments);
  OutputFile output = create_output(request.output, request.command, request.overwrite);
  const int output_fd = output.fd.get();
  std::optional<Recorder> recorder(std::in_place, std::move(output.fd), request.options);
  std::optional<Child> child;
  try {
    const Confinement bound(request.cpus);
    child.emplace(request.command, recorder->tracer_environment());
  } catch (const Error&) {
    if (!output.existed) unlink(output.path.c_str());
    throw;
  }

  const CrashGuard guard(*child);
  try {
    if (output.existed && ftruncate(output_fd, 0) != 0 && errno != EINVAL)
      throw system_error("cannot empty " + output.path);
    const std::string path = record(*recorder, *child, command, output.path);
    recorder.reset();
    if (std::filesystem::is_regular_file(path)) present_aside(*child, present, path);
  } catch (const std::exception& error) {
    say(error.what());
  }
  recorder.reset();
  child->wait();
  return child->exit_like_program();
}

void print_verdict(const std::string& path) {
  const Launch launch = read_launch(environment);
  if (launch.rank > 0) return;
  const auto [recording, diagnosis] = diagnose_file(path, {});
  const std::string size = format_bytes(static_cast<double>(std::filesystem::file_size(path)));
  write_all(STDERR_FILENO,
            "\n" + text_report(recording, diagnosis, style_for(STDERR_FILENO), Detail::verdict) +
                printable(fmt::format("Recorded to {} ({}, {}). Timeline: gpuwhy report {} --html", path, size,
                                      diagnosis.losses.empty() ? "nothing lost" : "with losses", path)) +
                "\n");
  if (launch.rank == 0)
    say("that is rank 0's file. For the whole job, give `gpuwhy report` all of them, or their folder.");
}

}  // namespace gpuwhy::cli
