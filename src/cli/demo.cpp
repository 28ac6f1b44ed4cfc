#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <filesystem>

#include "analyze/analyzer.hpp"
#include "analyze/diagnosis.hpp"
#include "base/error.hpp"
#include "cli/command.hpp"
#include "cli/record_program.hpp"
#include "cli/terminal.hpp"
#include "import/load.hpp"
#include "present/text.hpp"

namespace gpuwhy::cli {
namespace {

/// Asks in another process, since a broken driver can crash whoever loads it.
bool cuda_works(std::string workload) {
  std::string probe = "--probe";
  const std::array<char*, 3> arguments{workload.data(), probe.data(), nullptr};
  pid_t pid = 0;
  int status = 0;
  return posix_spawn(&pid, workload.c_str(), nullptr, nullptr, arguments.data(), environ) == 0 &&
         waitpid(pid, &status, 0) == pid && status == 0;
}

void print_report(const Recording& recording) {
  print(text_report(recording, diagnose(recording), style_for(STDOUT_FILENO), Detail::screen));
  print("Now try your own program: gpuwhy run -- python train.py\n");
}

class Demo : public Command {
 public:
  Description describe() const override {
    return {"demo", "A first verdict on any machine, with a GPU or without", "gpuwhy demo"};
  }

  void declare(Options&) override {}

  int run() override {
    const std::string workload = installed_path("lib/gpuwhy/demo_workload");
    if (!cuda_works(workload)) {
      print("CUDA finds no GPU here, so this is a recording that was made on a real one and comes with gpuwhy.\n\n");
      print_report(load(installed_path("share/gpuwhy/demo.gpuwhy")));
      return 0;
    }

    print("Recording a small built-in program that reads a value back after every kernel.\n\n");
    std::string path = std::filesystem::temp_directory_path() / "gpuwhy-demo-XXXXXX";
    if (!Fd(mkstemp(path.data()))) throw system_error("cannot create " + path);
    return record_program({.command = {workload}, .output = path, .overwrite = true}, [](const std::string& recorded) {
      const Recording recording = load(recorded);
      unlink(recorded.c_str());
      print_report(recording);
    });
  }
};

}  // namespace

std::unique_ptr<Command> demo_command() { return std::make_unique<Demo>(); }

}  // namespace gpuwhy::cli
