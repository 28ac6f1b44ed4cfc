// What `gpuwhy run` becomes after a crash of its own.
#include <sys/prctl.h>

#include "base/text.hpp"
#include "cli/command.hpp"
#include "record/crash.hpp"

namespace gpuwhy::cli {
namespace {

class Waiter : public Command {
 public:
  Description describe() const override {
    return {.name = kWaiterCommand,
            .summary = "Used by `gpuwhy run` after a crash of its own: pass signals on, and exit as the program does",
            .example = "gpuwhy run -- python train.py",
            .failure_status = kOwnFailure,
            .hidden = true};
  }

  void declare(Options& options) override {
    options.argument("PID", pid_, "Of the program");
    options.argument("FD", witness_, "The socket to the process that tells a signal to the whole group");
    options.argument("STATUS", status_, "As from waitpid, or -1 while the program runs");
  }

  int run() override {
    const Child::Handover handover{parse_integer<int>(pid_).value_or(0), parse_integer<int>(witness_).value_or(-1),
                                   parse_integer<int>(status_).value_or(-1)};
    prctl(PR_SET_NAME, "gpuwhy");  // Exec has named it "exe".
    Child child(handover);
    child.wait();
    return child.exit_like_program();
  }

 private:
  std::string pid_;
  std::string witness_;
  std::string status_;
};

}  // namespace

std::unique_ptr<Command> waiter_command() { return std::make_unique<Waiter>(); }

}  // namespace gpuwhy::cli
