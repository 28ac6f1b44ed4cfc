// `gpuwhy try` belongs to the Python package, as the remedies that it applies do. It leaves its options and its
// recordings to the two commands here.
#include <fmt/core.h>

#include <filesystem>

#include "base/error.hpp"
#include "cli/command.hpp"
#include "cli/locality.hpp"
#include "cli/package_command.hpp"
#include "cli/record_program.hpp"

namespace gpuwhy::cli {
namespace {

class Try : public Command {
 public:
  Description describe() const override {
    return {"try", "Apply the fixes for a program's findings, with no edit, and measure what each gains",
            "gpuwhy try -- python train.py"};
  }

  void declare(Options& options) override {
    options.time("--time", time_,
                 "The most that all the trials may take; by default 3m, or more if a run takes over 22s");
    options.time("--steady", steady_, "How long the program's steps are timed in each run; 5s by default");
    options.flag("--same-numerics", same_numerics_, "Leave out remedies that change the numerics or the order of data");
    options.flag("--trials-may-write", may_write_, "Do without the throw-away layer: trials then change your files");
    options.flag("--json", json_, "Write one JSON object");
    options.program(command_);
  }

  int run() override {
    std::vector<std::string> words;
    for (const auto& [name, time] : {std::pair("--time", time_), std::pair("--steady", steady_)}) {
      if (time == 0) throw Error(std::string(name) + " must be more than 0");
      if (time) words.push_back(fmt::format("{}={}", name, static_cast<double>(*time) / kSecond));
    }
    if (same_numerics_) words.emplace_back("--same-numerics");
    if (may_write_) words.emplace_back("--trials-may-write");
    if (json_) words.emplace_back("--json");
    words.emplace_back("--");
    words.insert(words.end(), command_.begin(), command_.end());
    become_package_command("try", words);
  }

 private:
  std::vector<std::string> command_;
  std::optional<Nanos> time_;
  std::optional<Nanos> steady_;
  bool same_numerics_ = false;
  bool may_write_ = false;
  bool json_ = false;
};

/// Killing the program would lose the end of its trace, so the recording ends first.
class RecordTrial : public Command {
 public:
  Description describe() const override {
    return {.name = "try-record",
            .summary = "Used by `gpuwhy try`: record until FOLDER/stop exists, and leave FOLDER/done.gpuwhy",
            .example = "gpuwhy try -- python train.py",
            .failure_status = kOwnFailure,
            .hidden = true};
  }

  void declare(Options& options) override {
    options.text("--in", "FOLDER", folder_, "Where to record");
    options.flag("--bind", bind_, "As for `gpuwhy run`");
    options.program(request_.command);
  }

  int run() override {
    const std::string folder = folder_.value_or(".");
    request_.output = folder + "/trial.gpuwhy";
    request_.options.until_file = folder + "/stop";
    if (bind_) request_.cpus = choose_near_cpus();
    return record_program(request_,
                          [&](const std::string& path) { std::filesystem::rename(path, folder + "/done.gpuwhy"); });
  }

 private:
  ProgramRecording request_;
  std::optional<std::string> folder_;
  bool bind_ = false;
};

}  // namespace

std::unique_ptr<Command> try_record_command() { return std::make_unique<RecordTrial>(); }
std::unique_ptr<Command> try_command() { return std::make_unique<Try>(); }

}  // namespace gpuwhy::cli
