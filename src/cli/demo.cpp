#include <unistd.h>

#include "base/text.hpp"
#include "cli/command.hpp"
#include "cli/terminal.hpp"
#include "cli/verdict.hpp"
#include "present/text.hpp"
#include "record/recorder.hpp"

namespace gpuwhy::cli {
namespace {

class Demo : public Command {
 public:
  Description describe() const override {
    return {"demo", "A first verdict on any machine, with a GPU or without", "gpuwhy demo"};
  }

  void declare(Options&) override {}

  int run() override {
    const std::string path = installed_path("share/gpuwhy/demo.gpuwhy");
    const auto [recording, diagnosis] = diagnose_file(path, {});
    print("This recording of a PyTorch job was made on a real GPU, and comes with gpuwhy.\n\n");
    print(text_report(recording, diagnosis, style_for(STDOUT_FILENO), Detail::screen));
    print("Its timeline:          gpuwhy report " + printable(path) + " --html demo.html\n");
    print("Check this machine:    gpuwhy doctor\n");
    print("Try your own program:  gpuwhy run -- python train.py\n");
    return 0;
  }
};

}  // namespace

std::unique_ptr<Command> demo_command() { return std::make_unique<Demo>(); }

}  // namespace gpuwhy::cli
