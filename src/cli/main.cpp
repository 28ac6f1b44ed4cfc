#include <fcntl.h>
#include <unistd.h>

#include "cli/command.hpp"

namespace gpuwhy::cli {

std::unique_ptr<Command> run_command();
std::unique_ptr<Command> try_command();
std::unique_ptr<Command> try_record_command();
std::unique_ptr<Command> report_command();
std::unique_ptr<Command> watch_command();
std::unique_ptr<Command> diff_command();
std::unique_ptr<Command> export_command();
std::unique_ptr<Command> fleet_command();
std::unique_ptr<Command> fleet_summarize_command();
std::unique_ptr<Command> fleet_combine_command();
std::unique_ptr<Command> capture_command();
std::unique_ptr<Command> nvprof_command();
std::unique_ptr<Command> doctor_command();
std::unique_ptr<Command> demo_command();
std::unique_ptr<Command> python_recorder_command();
std::unique_ptr<Command> waiter_command();

std::vector<std::unique_ptr<Command>> all_commands() {
  std::vector<std::unique_ptr<Command>> commands;
  commands.push_back(run_command());
  commands.push_back(try_command());
  commands.push_back(try_record_command());
  commands.push_back(report_command());
  commands.push_back(watch_command());
  commands.push_back(diff_command());
  commands.push_back(export_command());
  commands.push_back(fleet_command());
  commands.push_back(fleet_summarize_command());
  commands.push_back(fleet_combine_command());
  commands.push_back(capture_command());
  commands.push_back(nvprof_command());
  commands.push_back(doctor_command());
  commands.push_back(demo_command());
  commands.push_back(python_recorder_command());
  commands.push_back(waiter_command());
  return commands;
}

}  // namespace gpuwhy::cli

int main(int argc, char** argv) {
  // A file of ours must never get the number of a closed standard stream. The program still finds that closed.
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) {
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDWR | O_CLOEXEC);
  }
  return gpuwhy::cli::dispatch(argc, argv);
}
