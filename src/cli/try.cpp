// `gpuwhy try` belongs to the Python package, as the remedies that it applies do. Only its options are read here.
#include <fmt/core.h>

#include "base/error.hpp"
#include "cli/command.hpp"
#include "cli/package_command.hpp"

namespace gpuwhy::cli {
namespace {

class Try : public Command {
 public:
  Description describe() const override {
    return {"try", "Apply the fixes for a program's findings, with no edit, and measure what each gains",
            "gpuwhy try -- python train.py"};
  }

  void declare(Options& options) override {
    options.time("--time", time_, "The most that all the trials may take; by default 3m, or ten runs if that is more");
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

}  // namespace

std::unique_ptr<Command> try_command() { return std::make_unique<Try>(); }

}  // namespace gpuwhy::cli
