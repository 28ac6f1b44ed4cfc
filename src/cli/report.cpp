#include <unistd.h>

#include "analyze/diagnosis.hpp"
#include "base/error.hpp"
#include "cli/command.hpp"
#include "cli/html_file.hpp"
#include "cli/loader.hpp"
#include "cli/terminal.hpp"
#include "cli/verdict.hpp"
#include "present/json.hpp"
#include "present/text.hpp"

namespace gpuwhy::cli {
namespace {

class Report : public Command {
 public:
  Description describe() const override {
    return {"report", "Diagnose a recording", "gpuwhy report train.gpuwhy --last 30s"};
  }

  void declare(Options& options) override {
    options.argument("FILE", path_, "The file to diagnose");
    options.flag("--json", json_, "Write one JSON object");
    options.value(
        "--html", "[OUT]", "Write a page with the timeline: to OUT, or beside FILE; - is standard output",
        [this](const std::string& out) { html_ = out; }, "");
    options.flag("--all", all_, "Show every table in full, and not only what fits one screen");
    declare_part(options, part_);
    loader_.declare(options);
  }

  int run() override {
    if (json_ && html_ == "-") throw Error("--json and --html - would both write to standard output");
    if (html_) write_html(path_, *html_, part_, loader_);
    if (html_ && !json_) return 0;
    const auto [recording, diagnosis] = diagnose_file(path_, part_, loader_);
    print(json_ ? json_report(recording, diagnosis)
                : text_report(recording, diagnosis, style_for(STDOUT_FILENO), all_ ? Detail::all : Detail::screen));
    return 0;
  }

 private:
  std::string path_;
  bool json_ = false;
  std::optional<std::string> html_;
  bool all_ = false;
  Part part_;
  Loader loader_;
};

}  // namespace

std::unique_ptr<Command> report_command() { return std::make_unique<Report>(); }

}  // namespace gpuwhy::cli
